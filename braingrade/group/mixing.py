"""Keep numbers that cannot be compared out of one column."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from braingrade.cohort.calibration import probability
from braingrade.group.results import ModelResult, ScanResult, Version
from braingrade.participant.choices import EVEN_ODDS

BLANKED = "are n/a in predictions.tsv and structures.tsv"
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


def by_one_set_of_norms(results: Sequence[ScanResult], notes: list[str]) -> list[ScanResult]:
    """Z-scores, and the results of a model that reads them, are those of the commonest norms."""
    norms = defaultdict(list)
    for result in (result for result in results if result.usable):
        norms[result.segmenter, "z-scores"].append(result.norms_sha256)
        for model in (model for model in result.models if model.stored):
            norms[model.version, f"results of {model.version.name}"].append(model.norms_sha256)
    usual = {
        maker: _commonest(found, f"{what} from other norms", "are left out", notes)
        for (maker, what), found in norms.items()
    }
    return [_of_usual_norms(result, usual) for result in results]


def of_one_kind(results: Sequence[ScanResult], notes: list[str]) -> list[ScanResult]:
    """For the tables of scans: only the commonest version of each model and segmenter."""
    versions = defaultdict(list)
    for model in (model for result in results for model in result.models if model.stored):
        versions[model.row["model"]].append(model.version.braingrade)
    usual = {
        name: _commonest(found, f"{name} from another version of braingrade", BLANKED, notes)
        for name, found in versions.items()
    }
    what = "volumes from another version of braingrade or another segmenter"
    segmenter = _commonest((r.segmenter for r in results if r.segmenter), what, BLANKED, notes)
    return [
        dataclasses.replace(
            result,
            volumes=result.volumes if result.segmenter == segmenter else None,
            models=[_model(model, usual.get(model.row["model"])) for model in result.models],
        )
        for result in results
    ]


def _commonest[T: Hashable](
    kinds: Iterable[T], others: str, outcome: str, notes: list[str]
) -> T | None:
    counts = Counter(kinds)
    if not counts:
        return None
    [(usual, count)] = counts.most_common(1)
    if rest := counts.total() - count:
        notes.append(
            f"{rest} scans have {others} than the other {count}, so those values {outcome}. {RERUN}"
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


def _of_usual_norms(result: ScanResult, usual: Mapping[Version | None, str | None]) -> ScanResult:
    models = [
        model.left_out("left out, since most results were made with other norms")
        if model.stored and model.norms_sha256 != usual.get(model.version, model.norms_sha256)
        else model
        for model in result.models
    ]
    result = dataclasses.replace(result, models=models)
    is_usual = result.norms_sha256 == usual.get(result.segmenter, result.norms_sha256)
    return result if is_usual else result.without_z_scores()


def _model(model: ModelResult, usual: str | None) -> ModelResult:
    if model.stored is None or model.version.braingrade == usual:
        return model
    return model.left_out(f"left out, since most results are of braingrade {usual}")
