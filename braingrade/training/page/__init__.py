"""The report and the methods text of a training, or of a test of a model."""
