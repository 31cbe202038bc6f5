"""sMRI-PatchNet's second step: a network reads the chosen cells."""
