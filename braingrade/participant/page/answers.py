"""What each model says of a scan, how often it is wrong, and whether the models agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from braingrade.cohort.calibration import probability
from braingrade.derivatives.freshness import are_intact
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import ModelRecord, QualityRecord
from braingrade.derivatives.tables import read_own_table
from braingrade.methods.bundles import LIFESPAN
from braingrade.methods.protocol import Z_SCORES, Method
from braingrade.methods.registry import METHODS
from braingrade.reports.wording import class_name, listed, record_words

BORDERLINE = (0.35, 0.65)  # within these, a calibrated call is wrong more than one time in three
EVEN = 0.5
MAX_CONTRIBUTIONS = 8


@dataclass(frozen=True)
class Answer:
    files: ScanFiles
    row: Mapping[Any, Any]  # of the predictions table
    stored: ModelRecord
    reasons: Sequence[str]  # of the quality verdict, which the row's notes repeat

    @property
    def name(self) -> str:
        return str(self.row["model"])

    @property
    def method(self) -> Method:
        return METHODS[self.stored.method]

    @property
    def reads_volumes(self) -> bool:
        return self.method.presets["default"].input_kind == Z_SCORES

    @property
    def is_bundled_lifespan(self) -> bool:
        return self.name == LIFESPAN and bool(self.stored.bundled)

    @property
    def probability(self) -> float | None:
        return None if pd.isna(self.row["probability"]) else float(self.row["probability"])

    @property
    def outdated(self) -> str | None:
        return None if pd.isna(self.row.get("outdated")) else str(self.row["outdated"])

    @property
    def is_borderline(self) -> bool:
        """Judged as it is printed, so that the words never contradict the number."""
        low, high = BORDERLINE
        return self.probability is not None and low < round(self.probability, 2) < high

    @property
    def calls_second(self) -> bool:
        return (self.probability or 0) > EVEN

    @property
    def called(self) -> str:
        return class_name(self.stored.classes[self.calls_second])

    @property
    def leaning(self) -> str:
        """Completes "The model ..."."""
        return "is borderline" if self.is_borderline else f"favours {self.called}"

    @property
    def notes(self) -> str:
        notes = "" if pd.isna(self.row["notes"]) else str(self.row["notes"])
        for reason in self.reasons:
            notes = notes.replace(reason, "")
        return notes.strip("; ")

    @property
    def even_probability(self) -> float | None:
        """What it would be at the prevalence of the model's test, if it assumes another."""
        log_odds = self.stored.log_odds
        return None if log_odds is None or self.stored.prevalence == EVEN else probability(log_odds)

    @property
    def error_rates(self) -> tuple[float, float] | None:
        """In its test: the share of the second class that it missed, then that of the first."""
        tested = self.stored.model.tested or {}
        found = [tested[name].value for name in ("sensitivity", "specificity") if name in tested]
        known = [1 - value for value in found if value is not None]
        return (known[0], known[1]) if len(known) == 2 else None

    @property
    def wrong_share(self) -> float | None:
        """Of its test's calls of this class, with equally many people in each class.

        The test says nothing of calls at another prevalence, which have another threshold.
        """
        if self.error_rates is None or self.stored.prevalence != EVEN:
            return None
        missed, false_alarms = self.error_rates
        wrong, right = (
            (false_alarms, 1 - missed) if self.calls_second else (missed, 1 - false_alarms)
        )
        return wrong / (wrong + right) if wrong + right else None

    @property
    def record(self) -> str:
        return record_words(self.stored.model, self.stored.classes)

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """Its grades or cells; None if they or its map are damaged."""
        path = self.files.tables(self.name)[self.method.table]
        return read_own_table(path) if are_intact([self.files.statmap(self.name), path]) else None

    @property
    def contributions(self) -> pd.DataFrame:
        """The structures that move a model of volumes most, in either direction."""
        if self.table is None or "contribution" not in self.table:
            return pd.DataFrame()
        sizes = self.table["contribution"].abs()
        return self.table.loc[sizes[sizes > 0].nlargest(MAX_CONTRIBUTIONS).index]


def read_answers(files: ScanFiles, qc: QualityRecord) -> list[Answer]:
    rows = read_own_table(files.predictions).to_dict("records") if qc.passed else []
    found = ((row, ModelRecord.find(files, row["model"])) for row in rows)
    return [Answer(files, row, stored, qc.reasons) for row, stored in found if stored]


def consensus(answers: Sequence[Answer]) -> list[str]:
    """A sentence for each pair of classes. Outdated results do not count."""
    by_classes: dict[tuple[str, ...], list[Answer]] = {}
    for answer in answers:
        if answer.probability is not None and not answer.outdated:
            by_classes.setdefault(tuple(answer.stored.classes), []).append(answer)
    return [_agreement(each) for each in by_classes.values()]


def _agreement(answers: Sequence[Answer]) -> str:
    first, second = map(class_name, answers[0].stored.classes)
    leanings = sorted({answer.leaning for answer in answers})
    each = [_leaning_of([a for a in answers if a.leaning == own]) for own in leanings]
    if len(each) > 1:
        # As they are printed: 0.50 takes neither side.
        printed = [round(answer.probability or 0, 2) for answer in answers]
        if min(printed) < EVEN < max(printed):
            return f"The models disagree about {second}: {'; '.join(each)}."
        return f"The evidence about {second} is uncertain: {'; '.join(each)}."
    who = f"The model{'s' if answers[1:] else ''} {each[0]}"
    if answers[0].is_borderline:
        return f"{who}: this scan does not tell {second} from {first}."
    return f"{who} over {first if answers[0].calls_second else second}."


def _leaning_of(alike: Sequence[Answer]) -> str:
    leaning = alike[0].leaning
    plural = "are borderline" if alike[0].is_borderline else f"favour {alike[0].called}"
    return f"{listed(each.name for each in alike)} {plural if alike[1:] else leaning}"
