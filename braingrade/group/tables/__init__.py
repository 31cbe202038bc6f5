"""The wide table, and the text and dictionary of every table."""
