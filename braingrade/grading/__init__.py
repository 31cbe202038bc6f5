"""Deep Grading: U-Nets grade patches, and a classifier reads the structures' grades."""
