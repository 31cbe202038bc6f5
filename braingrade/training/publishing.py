"""Turn finished fits into a bundle, evaluation tables and out-of-fold derivatives."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade import __version__, bundles
from braingrade.bundles import Manifest, open_bundle, seal_bundle
from braingrade.derivatives.records import record
from braingrade.derivatives.tables import write_table
from braingrade.files import write_bytes
from braingrade.imaging.template import template_brain
from braingrade.methods import METHODS
from braingrade.scan import LABEL_SET
from braingrade.stages.claim import claimed
from braingrade.stages.conclude import conclude_scan
from braingrade.stages.grade import HeldOut, grade_scan
from braingrade.stages.job import Job, Options, Progress
from braingrade.stages.report import report_scan
from braingrade.training import checks, results
from braingrade.training.card import model_card
from braingrade.training.study import Side, pooled
from braingrade.verdict import Verdict
from braingrade.weights import load_tensors


@dataclass(frozen=True)
class Publication:
    final: Side
    folds: list[Side]
    model_out: Path
    classes: tuple[str, str]
    request_hash: str
    options: Options

    @property
    def name(self) -> str:
        return checks.model_name(self.model_out)

    @property
    def baselines(self) -> Path:
        return self.final.path("baselines", [side.folder for side in self.folds])

    def fold_bundle(self, side: Side) -> Path:
        return side.weights.with_suffix(".bundle")

    def publish(self) -> None:
        study = self.final.study
        write_bytes(self.model_out / checks.UNFINISHED, b"")
        metrics = self._evaluate() if self.folds else pd.DataFrame()
        manifest = self._manifest(self.final, json.loads(metrics.to_json(orient="records")))
        brain = template_brain()
        share = int((study.coverage() & brain).sum()) / int(brain.sum())
        folds = f"by {study.config.evaluation.hold_out} in {len(self.folds)} folds"
        extras = METHODS[manifest.method].write_extras(self.model_out, self.final, self.folds)
        card = model_card(
            manifest, share, folds, extras, checks.confounds(study.scans, study.sample)
        )
        write_bytes(self.model_out / bundles.CARD, card.encode())
        write_bytes(self.model_out / bundles.SEGMENTER, bundles.BUNDLED_SEGMENTER.read_bytes())
        _write_bundle(self.model_out, self.final, manifest)
        (self.model_out / checks.UNFINISHED).unlink()
        for side in self.folds:
            # The whole cohort's ages, so that no one is refused for being the fold's oldest.
            own = dataclasses.replace(self._manifest(side, []), ages=manifest.ages)
            _write_bundle(self.fold_bundle(side), side, own)

    def write_out_of_fold(self, side: Side, rows: list[int]) -> None:
        """Grade held-out scans with their fold's model, just as the participant level would."""
        study, bundle = side.study, open_bundle(self.fold_bundle(side))
        note = f"out-of-fold result of {self.name}, {side.name}"
        final = open_bundle(self.model_out)
        held_out = HeldOut(self.name + bundles.OUT_OF_FOLD, final.sha256, note, final.manifest)
        for row in rows:
            job = Job(study.scans[row].scan, study.out_dir, self.options)
            stored = [record(job.files.of_preprocessing()), record(job.files.of_segmentation())]
            verdict = Verdict(**stored[0]["Quality"]) + Verdict(**stored[1]["Quality"])
            with claimed(job):
                progress = grade_scan(job, bundle, Progress(verdict, study.keys[row]), held_out)
                conclude_scan(job, progress)
                report_scan(job)

    def _evaluate(self) -> pd.DataFrame:
        study, tested = self.final.study, [load_tensors(side.tested) for side in self.folds]
        log_odds = {name: pooled(self.folds, [each[name] for each in tested]) for name in tested[0]}
        log_odds |= {name: values.numpy() for name, values in load_tensors(self.baselines).items()}
        probabilities = results.probabilities_of(log_odds)
        numbers = [torch.full((len(s.held_out),), k) for k, s in enumerate(self.folds, 1)]
        path = study.out_dir / results.TRAINING_FOLDER / self.name / "predictions.tsv"
        results.write_predictions(
            path, study.scans, self.classes, probabilities, pooled(self.folds, numbers)
        )
        metrics = results.all_metrics(probabilities, study.sample)
        write_table(self.model_out / checks.METRICS, metrics)
        return metrics

    def _manifest(self, side: Side, metrics: list[dict[str, object]]) -> Manifest:
        study, ages = side.study, side.sample.age[~np.isnan(side.sample.age)]
        stored = [study.preprocessing(row) for row in side.rows]
        return Manifest(
            name=self.name,
            method=study.config.method,
            settings=dataclasses.asdict(side.settings),
            classes=list(self.classes),
            label_set=LABEL_SET,
            preprocessing=[stored[0]["Preprocessing"]],
            segmenter_sha256=bundles.checksum_of(bundles.BUNDLED_SEGMENTER),
            ages=[float(ages.min()), float(ages.max())] if len(ages) else None,
            people=list(side.sample.people_per_class()),
            metrics=metrics,
            fingerprints=sorted({each["SourceFingerprint"] for each in stored}),
            trained_with=__version__,
            request_hash=self.request_hash,
        )


def _write_bundle(folder: Path, side: Side, manifest: Manifest) -> None:
    write_bytes(folder / bundles.WEIGHTS, side.weights.read_bytes())
    write_bytes(folder / bundles.COVERAGE, side.study.coverage_path.read_bytes())
    seal_bundle(folder, manifest)
