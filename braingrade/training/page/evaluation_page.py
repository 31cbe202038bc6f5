"""Write the page of a training or a test, and its methods text, beside its tables."""

from collections.abc import Sequence
from pathlib import Path

from braingrade.methods.bundles import AGELESS_MODEL, MODEL, Manifest
from braingrade.methods.registry import METHODS
from braingrade.participant.page.procedure import Procedure
from braingrade.reports.accuracy_charts import accuracy_charts
from braingrade.reports.rendering import render
from braingrade.runtime.files import write_bytes
from braingrade.training.card import HEADINGS
from braingrade.training.page.evaluation import Evaluation

REPORT, METHODS_TEXT = "report.html", "methods.md"


def write_page(
    folder: Path,
    manifest: Manifest,
    found: Evaluation,
    methods: Procedure,
    warnings: Sequence[str],
    *,
    is_test: bool,
) -> None:
    is_scored = MODEL in found.probabilities
    sample, patient = found.study.sample, found.classes[1]
    page = render(
        "evaluation.html",
        manifest=manifest,
        method=METHODS[manifest.method],
        found=found,
        is_test=is_test,
        figures=found.figures() if is_scored else None,
        unbeaten=_unbeaten(found) if is_scored else [],
        charts=accuracy_charts(found.probabilities, sample, patient) if is_scored else [],
        headings=HEADINGS,
        warnings=warnings,
        procedure=methods,
    )
    write_bytes(folder / METHODS_TEXT, methods.markdown().encode())
    write_bytes(folder / REPORT, page)


def _unbeaten(found: Evaluation) -> list[str]:
    """The baselines whose AUC reaches into the interval of the model's, or above it."""
    lowest = found.figures()["auc"].ci_low or 0
    baselines = (name for name in found.probabilities if name not in (MODEL, AGELESS_MODEL))
    aucs = {name: found.figures(name).get("auc") for name in baselines}
    return [name for name, auc in aucs.items() if auc and (auc.value or 0) >= lowest]
