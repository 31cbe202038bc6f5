"""The 133-label segmenter, and structure volumes."""
