"""What trains the bundled segmenter. Run it as ``python -m recipes.segmenter``."""
