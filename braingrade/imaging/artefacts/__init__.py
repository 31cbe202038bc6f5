"""Measures of what went wrong in the scanner, or afterwards in the file."""
