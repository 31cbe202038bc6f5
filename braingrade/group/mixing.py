"""Keep numbers that cannot be compared out of one column."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from braingrade.cohort.calibration import probability
from braingrade.group.results import NORMED_COLUMNS, VOLUME_COLUMNS, ModelResult, ScanResult
from braingrade.participant.choices import EVEN_ODDS

T = TypeVar("T", bound=Hashable)
RERUN = "Run the participant level on all scans, or select one kind with --participant-label."


def at_one_prevalence(results: Sequence[ScanResult], notes: list[str]) -> list[ScanResult]:
    """If the results assume several prevalences, all probabilities are taken back to 50%."""
    assumed = {m.stored.prevalence for result in results for m in result.models if m.stored}
    if len(assumed) < 2:
        return list(results)
    notes.append(
        f"The results assume prevalences of {', '.join(f'{p:g}' for p in sorted(assumed))}. "
        f"All probabilities here are at {EVEN_ODDS:g}."
    )
    return [dataclasses.replace(r, models=[*map(_at_even_odds, r.models)]) for r in results]


def of_one_kind(results: Sequence[ScanResult], notes: list[str]) -> list[ScanResult]:
    """For the tables of scans: only the commonest version of each model, segmenter and norms."""
    versions = defaultdict(list)
    for model in (model for result in results for model in result.models if model.stored):
        versions[model.row["model"]].append(model.version.braingrade)
    usual = {
        name: _commonest(found, f"{name} from another version of braingrade", notes)
        for name, found in versions.items()
    }
    measured = [result for result in results if result.segmenter]
    what = "volumes from another version of braingrade or another segmenter"
    segmenter = _commonest((result.segmenter for result in measured), what, notes)
    scored = [r.norms_sha256 for r in measured if r.segmenter == segmenter]
    norms = _commonest(scored, "z-scores from other norms", notes)
    return [
        dataclasses.replace(
            result,
            volumes=_volumes(result, result.segmenter == segmenter, result.norms_sha256 == norms),
            models=[_model(model, usual.get(model.row["model"])) for model in result.models],
        )
        for result in results
    ]


def _commonest(kinds: Iterable[T], others: str, notes: list[str]) -> T | None:
    counts = Counter(kinds)
    if not counts:
        return None
    [(usual, count)] = counts.most_common(1)
    if rest := counts.total() - count:
        notes.append(
            f"{rest} scans have {others} than the other {count}, so those values are n/a in "
            f"predictions.tsv and structures.tsv. {RERUN}"
        )
    return usual


def _at_even_odds(model: ModelResult) -> ModelResult:
    if model.stored is None:
        return model
    row = model.row | {"prevalence": EVEN_ODDS}
    if model.stored.log_odds is not None and not np.isnan(row["probability"]):
        value = round(probability(model.stored.log_odds), 4)
        row |= {"probability": value, "predicted": model.stored.classes[value > 0.5]}
    return dataclasses.replace(model, row=row)


def _volumes(
    result: ScanResult, same_segmenter: bool, same_norms: bool
) -> np.typing.NDArray[np.float64] | None:
    if result.volumes is None or not same_segmenter:
        return None
    wanted = [same_norms or name not in NORMED_COLUMNS for name in VOLUME_COLUMNS]
    return np.where(wanted, result.volumes, np.nan)


def _model(model: ModelResult, usual: str | None) -> ModelResult:
    if model.stored is None or model.version.braingrade == usual:
        return model
    blank = model.without_answer(f"left out, since most results are of braingrade {usual}")
    return dataclasses.replace(
        blank, grades=None if model.grades is None else model.grades * np.nan
    )
