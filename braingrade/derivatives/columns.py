"""What each column of our tables means."""

_DESCRIPTIONS = {
    "index": "The structure's label in the segmentation.",
    "name": "The structure's BrainCOLOR name.",
    "volume_mm3": "Volume in the scan's own space; n/a if the image does not show it whole.",
    "volume_pct_icc": "Volume as a share of the intracranial cavity.",
    "volume_z": "Standard deviations from healthy people of this age, sex and cavity size.",
    "grade": "Mean grade of the covered part, from -1 (like controls) to 1 (like patients).",
    "coverage": "The share of the structure that the model grades, from 0 to 1.",
    "rank": "The cell's place in order of importance, from 1.",
    "x": "The cell's centre in template space, from left to right.",
    "y": "The cell's centre in template space, from back to front.",
    "z": "The cell's centre in template space, from bottom to top.",
    "structures": "What the cell holds in the training people, the most wholly contained first.",
    "importance": "The cell's mean Shapley value in patients, or its absolute t statistic.",
    "contribution": "How much the log-odds of the second class fall when this cell is blanked.",
    "model": "The model bundle's name.",
    "model_sha256": "Checksum of the bundle's model.json, which holds those of its weights.",
    "probability": "Calibrated probability of the model's second class. For research use only.",
    "predicted": "The second class if the probability is above 0.5, else the first.",
    "age": "Age at the scan.",
    "in_training": "true: the model was trained on this image. false: an out-of-fold result. "
    "unknown: the bundle cannot tell whether it saw this person.",
    "qc": "The scan's quality verdict: pass, warn or fail.",
    "notes": "Why there is no probability, or what qualifies it.",
    "classifier": "Which of the model's classifiers answered: with_age or without_age.",
    "participant_id": "The participant.",
    "session_id": "The session.",
    "source": "The T1-weighted file, within its dataset.",
    "label": "The class in the phenotype tables.",
    "fold": "The fold in which the scan was held out.",
    "predictor": "The model, or a baseline that was fitted on the same folds.",
    "metric": "What is measured. Each person counts once.",
    "value": "The metric's value.",
    "ci_low": "Lower end of the 95% interval, from resampling people.",
    "ci_high": "Upper end of the 95% interval, from resampling people.",
    "controls": "People of the first class.",
    "patients": "People of the second class.",
    "features": "The graph's node features.",
    "edges": "The graph's edge weights.",
    "kind": "The kind of classifier.",
    "mean": "Mean over the repeats.",
    "sd": "Standard deviation over the repeats.",
    "p_better": "One-sided Wilcoxon test that the variant beats the configured classifier.",
}
_UNITS = {"volume_mm3": "mm^3", "volume_pct_icc": "%", "age": "year"} | dict.fromkeys("xyz", "mm")

COLUMNS = {
    name: {"Description": text} | ({"Units": _UNITS[name]} if name in _UNITS else {})
    for name, text in _DESCRIPTIONS.items()
}
