"""Deep Grading's first step: U-Nets grade overlapping patches, and their grades are fused."""
