"""Train and evaluate a model on a labelled cohort, whatever the method."""
