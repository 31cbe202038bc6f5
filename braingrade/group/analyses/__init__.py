"""The analyses of one version of a model or segmenter."""
