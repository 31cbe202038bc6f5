"""The one place that names, writes and reads outputs."""
