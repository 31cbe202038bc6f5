"""The model card that is written into every bundle."""

from collections.abc import Sequence

import pandas as pd

from braingrade.methods.bundles import Manifest
from braingrade.methods.registry import METHODS
from braingrade.reports.numbers import interval
from braingrade.reports.wording import markdown_text

HEADINGS = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_slope": "Calibration slope",
}
NORMS_NOTICE = (
    "It holds norms. The bundled ones, and any shifted from them, are fitted to NiChart's tables: "
    "pass them on only with `bundled/NICHART_NOTICE.md` of the braingrade package."
)


def model_card(
    manifest: Manifest,
    brain_share: float,
    folds: str,
    extras: str,
    warnings: Sequence[str],
    methods: str,
    *,
    has_norms: bool,
) -> str:
    control, patient = map(markdown_text, manifest.classes)
    ages = "not known" if manifest.ages is None else "{:g} to {:g} years".format(*manifest.ages)
    results = "It was trained without cross-validation, so **its accuracy is unknown**."
    if manifest.metrics:
        results = (
            f"Cross-validated {folds}. Networks, classifier and calibration were fitted without "
            "the held-out people. Brackets are 95% intervals from resampling people; `metrics.tsv` "
            f"has more.\n\n{metrics_markdown(pd.DataFrame(manifest.metrics))}"
        )
    if extras:
        results += f"\n\n{extras}"
    limits = [
        "For research use only. It is not a medical device.",
        "The figures describe this cohort. Test the model before you use it with other scanners.",
        "Probabilities assume a prevalence of 50% unless `--prevalence` says otherwise.",
        "It holds braingrade's segmenter, whose weights are for non-commercial research.",
        *([NORMS_NOTICE] if has_norms else []),
        *warnings,
    ]
    settings = "\n".join(f"| `{name}` | `{value}` |" for name, value in manifest.settings.items())
    people = f"{manifest.people[0]} {control} and {manifest.people[1]} {patient}"
    return f"""\
# {manifest.name}

This {METHODS[manifest.method].title} model tells {patient} from {control}.
It was trained with braingrade {manifest.trained_with}.

| | |
|---|---|
| People | {people} ({len(manifest.fingerprints)} images) |
| Ages | {ages} |
| Coverage | {brain_share:.0%} of the brain. Nothing outside it is graded |
| Preprocessing | `{manifest.preprocessing[0]}` |

## Accuracy

{results}

## Limits

{chr(10).join(f"- {limit}" for limit in limits)}

## Methods

{markdown_text(methods)}

## Settings

| Setting | Value |
|---|---|
{settings}
"""


def metrics_markdown(metrics: pd.DataFrame) -> str:
    lines = [["Predictor", *HEADINGS.values()], ["---"] * (len(HEADINGS) + 1)]
    for predictor, rows in metrics.groupby("predictor", sort=False):
        figures = rows.set_index("metric")[["value", "ci_low", "ci_high"]].to_dict("index")
        lines.append([str(predictor), *(interval(figures[name]) for name in HEADINGS)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
