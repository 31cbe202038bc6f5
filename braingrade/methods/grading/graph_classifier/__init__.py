"""Deep Grading's second step: a classifier reads the graph of the structures' grades."""
