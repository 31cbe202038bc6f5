"""sMRI-PatchNet's first step: Shapley values of an explainer choose cells of the brain."""
