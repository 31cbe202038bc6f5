"""Plain words for classes, verdicts and a model's record."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import to_builtins

from braingrade.derivatives.records import Estimate, ModelSummary
from braingrade.reports.numbers import interval

# Each has a sign too, so that no status is shown by colour alone.
STATUS_WORDS = {"pass": "✓ passed", "warn": "⚠ warning", "fail": "✕ failed"}
_CLASS_NAMES = {
    "AD": "Alzheimer's disease",
    "CN": "normal cognition",
    "MCI": "mild cognitive impairment",
    "pMCI": "progressive mild cognitive impairment",
    "sMCI": "stable mild cognitive impairment",
}
_QUOTED_METRICS = {"auc": "AUC", "sensitivity": "sensitivity", "specificity": "specificity"}


def class_name(name: str) -> str:
    """A lab's own class may be a mere code, such as 1, which must not read as a number."""
    return _CLASS_NAMES.get(name, f"class “{name}”")


def listed(parts: Iterable[str]) -> str:
    """As in a sentence: a, b and c."""
    *first, last = [*parts] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def markdown_text(text: str) -> str:
    """Escape Markdown in text that came from the user."""
    return "".join(f"\\{mark}" if mark in "\\`*_[]<>|&" else mark for mark in text)


def cohort_words(
    people: Sequence[int], classes: Sequence[str], ages: Sequence[float] | None
) -> str:
    counts = (
        f"{count} with {class_name(name)}" for count, name in zip(people, classes, strict=True)
    )
    aged = f" aged {ages[0]:.0f} to {ages[1]:.0f}" if ages else ""
    return f"{sum(people)} people{aged} ({listed(counts)})"


def figures_words(tested: Mapping[str, Estimate]) -> str:
    """With their 95% intervals in brackets."""
    return listed(
        f"{title} {interval(to_builtins(tested.get(name)))}"
        for name, title in _QUOTED_METRICS.items()
    )


def record_words(model: ModelSummary, classes: Sequence[str]) -> str:
    """Completes "The model ..." with its cohort, and how it did there."""
    trained = f"was trained on {cohort_words(model.people, classes, model.ages)}"
    if not model.tested:
        return f"{trained}, and no test of it is recorded"
    figures = figures_words(model.tested)
    return f"{trained}, in whom cross-validation gave {figures}, with 95% intervals in brackets"
