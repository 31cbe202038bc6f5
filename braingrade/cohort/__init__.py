"""People rather than voxels: tables, labels, splits, metrics and calibration."""
