"""The page on which a cohort is reviewed, scan by scan."""
