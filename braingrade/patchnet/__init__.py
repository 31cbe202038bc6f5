"""sMRI-PatchNet: Shapley values choose cells of the brain, and a network reads them."""
