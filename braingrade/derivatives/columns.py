"""What each column of our tables means."""

from braingrade.imaging.score import SCORE, SCORE_MEANING
from braingrade.segmentation.limits import ALL_LIMITS

PREDICTION_COLUMNS = ["model", "model_sha256", "probability", "predicted", "age", "in_training",
                      "qc", "notes", "classifier", "prevalence", "version", "outdated"]  # fmt: skip
_DESCRIPTIONS = {
    "index": "The structure's label in the segmentation.",
    "name": "The structure's BrainCOLOR name.",
    "volume_mm3": "Volume in the scan's own space; n/a if the image does not show it whole.",
    "volume_pct_icc": "Volume as a percentage of intracranial volume (ICV).",
    "volume_z": "Standard deviations from healthy people of this age, sex and ICV.",
    "volume_centile": "The percentage of such healthy people whose volume is smaller.",
    "estimated": "true: the ICV comes from the registration, since the image does not show it.",
    "left_mm3": "The volume of the left side's structures.",
    "right_mm3": "The volume of the right side's structures.",
    "asymmetry_pct": "Left minus right, as a percentage of their mean.",
    "grade": "Mean grade of the covered part, from -1 to 1 (most like patients). Its map's "
    "sidecar says what it means.",
    "coverage": "The share of the structure that the model grades, from 0 to 1.",
    "rank": "The cell's place in order of importance, from 1.",
    "x": "The cell's centre in template space, from left to right.",
    "y": "The cell's centre in template space, from back to front.",
    "z": "The cell's centre in template space, from bottom to top.",
    "structures": "What the cell holds in the training people, the most wholly contained first.",
    "importance": "The cell's mean Shapley value in patients, or its absolute t statistic.",
    "contribution": "How much the log-odds of the second class fall when this cell is blanked, "
    "or when this structure has its usual volume.",
    "model": "The model bundle's name.",
    "model_sha256": "Checksum of the bundle's model.json, which holds those of its weights.",
    "probability": "Calibrated probability of the model's second class. For research use only.",
    "predicted": "The second class if the probability is above 0.5, else the first.",
    "age": "The age at the scan that the result was made with.",
    "in_training": "true: the model was trained on this image. false: an out-of-fold result. "
    "unknown: the bundle cannot tell whether it saw this person.",
    "qc": "The scan's quality verdict: pass, warn or fail.",
    "notes": "Why there is no probability, or what qualifies it.",
    "classifier": "Which of the model's classifiers answered: with_age or without_age.",
    "prevalence": "The share of the second class that the probability assumes.",
    "version": "The version of braingrade that made the result.",
    "outdated": "Why the result no longer follows from the scan's other files; n/a if it does.",
    "model_version": "The version of braingrade that made the grade.",
    "other_version": "The version of braingrade that made the second model's result.",
    "participant_id": "The participant.",
    "session_id": "The session.",
    "source": "The T1-weighted file, within its dataset.",
    "label": "The class in the phenotype tables.",
    "fold": "The fold in which the scan was held out.",
    "predictor": "The model, or a baseline that was fitted on the same folds.",
    "metric": "What is measured. Each person counts once.",
    "value": "The metric's value.",
    "ci_low": "Lower end of the 95% interval; for a metric, from resampling people.",
    "ci_high": "Upper end of the 95% interval; for a metric, from resampling people.",
    "controls": "People of the first class.",
    "patients": "People of the second class.",
    "features": "The graph's node features.",
    "edges": "The graph's edge weights.",
    "kind": "The kind of classifier.",
    "mean": "Mean over the repeats.",
    "sd": "Standard deviation over the repeats.",
    "p_better": "One-sided Wilcoxon test that the variant beats the configured classifier.",
    "status": "The scan's quality verdict: pass, warn or fail.",
    "reasons": "Why the scan failed, or what its warnings are.",
    "excluded": "Whether the scan was kept out of the analyses, by ratings.tsv or --exclude.",
    "measure": "What is compared or followed.",
    "mean_controls": "The mean over the people of the first class.",
    "mean_patients": "The mean over the people of the second class.",
    "difference": "The second class minus the first, adjusted for the covariates.",
    "effect_size": "The difference over the residual standard deviation, like Cohen's d.",
    "t": "The difference over its standard error.",
    "p": "Two-sided, from least squares over people. A person's scans are averaged.",
    "q": "The Benjamini-Hochberg false discovery rate over this measure's structures.",
    "contrast": "The two classes.",
    "by": "What the people are divided by: all, site or sex.",
    "level": "The site or the sex.",
    "left_out_as_seen": "People whom the model was trained on, without an out-of-fold result.",
    "other_name": "The second structure of the pair.",
    "edge_difference": "The mean absolute difference of the two structures' percentages of the "
    "cavity, in the second class minus the first.",
    "component_1": "The first dimension of the embedding of the structure grades.",
    "component_2": "The second dimension of the embedding of the structure grades.",
    "scans": "The scans that were used.",
    "years": "From the first of these scans to the last.",
    "change_per_year": "The least-squares slope. Probabilities are at a prevalence of 50%.",
    "other_model": "The second model of the pair.",
    "other_model_sha256": "The second model's checksum.",
    "cosine": "The cosine similarity of the two models' grades, over the structures of both.",
}
QC_MEASURES = {limit.measure: limit.meaning for limit in ALL_LIMITS} | {
    "NonFiniteVoxels": "Voxels that were NaN or infinite, and were set to 0.",
    SCORE: SCORE_MEANING,
}
_UNITS = (
    dict.fromkeys(["volume_mm3", "left_mm3", "right_mm3"], "mm^3")
    | dict.fromkeys(["volume_pct_icc", "asymmetry_pct"], "%")
    | dict.fromkeys("xyz", "mm")
    | {"age": "year"}
)

COLUMNS = {
    name: {"Description": text} | ({"Units": _UNITS[name]} if name in _UNITS else {})
    for name, text in (_DESCRIPTIONS | QC_MEASURES).items()
}
