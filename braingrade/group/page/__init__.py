"""The report of the whole group."""
