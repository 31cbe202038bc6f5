"""Turn finished fits into a bundle, evaluation tables and out-of-fold derivatives."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade import __version__
from braingrade.derivatives.names import LABEL_SET
from braingrade.derivatives.records import EvaluationRecord, fields_of
from braingrade.derivatives.seen import record_trained_on
from braingrade.derivatives.tables import write_table
from braingrade.imaging.template import template_brain
from braingrade.methods import bundles
from braingrade.methods.bundles import Manifest, open_bundle, seal_bundle
from braingrade.participant.job import Job, Options
from braingrade.participant.page.procedure import NormsKind
from braingrade.participant.pipeline import STAGES, run_stages
from braingrade.participant.stages.grade import HeldOut, apply_model
from braingrade.runtime.files import checksum_of, write_bytes
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER
from braingrade.training import checks, evaluation_tables
from braingrade.training.card import model_card
from braingrade.training.folds import Fold, pooled
from braingrade.training.overwriting import evaluation_path
from braingrade.training.page.evaluation import Evaluation
from braingrade.training.page.evaluation_page import write_page
from braingrade.training.page.methods import training_methods
from braingrade.training.plans import plan_of


@dataclass(frozen=True)
class Publication:
    final: Fold
    folds: list[Fold]
    model_out: Path
    classes: tuple[str, str]
    request_hash: str
    options: Options
    norms: Path | None  # for a method that reads z-scores

    @property
    def name(self) -> str:
        return checks.model_name(self.model_out)

    @property
    def baselines(self) -> Path:
        return self.final.path("baselines", [fold.folder for fold in self.folds])

    def fold_bundle(self, fold: Fold) -> Path:
        return fold.weights.with_suffix(".bundle")

    def publish(self) -> None:
        study = self.final.study
        write_bytes(self.model_out / checks.UNFINISHED, b"")
        found = self._evaluate()
        manifest = self._manifest(self.final, json.loads(found.metrics.to_json(orient="records")))
        methods = training_methods(manifest, found, len(self.folds), self._norms_kind)
        confounds = checks.confounds(study.scans, study.sample)
        brain = template_brain()
        share = int((study.coverage() & brain).sum()) / int(brain.sum())
        folds = f"by {study.config.evaluation.hold_out} in {len(self.folds)} folds"
        extras = plan_of(manifest.method).write_extras(self.model_out, self.final, self.folds)
        card = model_card(
            manifest,
            share,
            folds,
            extras,
            confounds,
            methods.paragraph,
            has_norms=bool(self.norms),
        )
        write_bytes(self.model_out / bundles.CARD, card.encode())
        write_bytes(self.model_out / bundles.SEGMENTER, BUNDLED_SEGMENTER.read_bytes())
        self._write_bundle(self.model_out, self.final, manifest)
        people = (item.scan.participant for item in study.scans)
        record_trained_on(study.out_dir, self.name, open_bundle(self.model_out).sha256, people)
        (self.model_out / checks.UNFINISHED).unlink()
        for fold in self.folds:
            # The whole cohort's ages, so that no one is refused for being the fold's oldest.
            own = dataclasses.replace(self._manifest(fold, []), ages=manifest.ages)
            self._write_bundle(self.fold_bundle(fold), fold, own)
        table = evaluation_path(study.out_dir, self.name)
        if self.folds or not table.exists():  # else the folder tells of another model of this name
            write_page(table.parent, manifest, found, methods, confounds, is_test=False)

    def write_out_of_fold(self, fold: Fold, rows: list[int]) -> None:
        """Grade held-out scans with their fold's model, just as the participant level would."""
        study, bundle = fold.study, open_bundle(self.fold_bundle(fold))
        note = f"out-of-fold result of {self.name}, {fold.name}"
        final = open_bundle(self.model_out)
        held_out = HeldOut(self.name + bundles.OUT_OF_FOLD, final.sha256, note, final.manifest)
        stages = STAGES | {"grade": lambda job, before: apply_model(job, bundle, before, held_out)}
        for row in rows:
            run_stages(Job(study.scans[row].scan, study.out_dir, self.options), stages)

    @property
    def _norms_kind(self) -> NormsKind | None:
        if self.norms is None:
            return None
        return "bundled" if checksum_of(self.norms) == checksum_of(BUNDLED_NORMS) else "own"

    def _evaluate(self) -> Evaluation:
        if not self.folds:
            return Evaluation(self.final.study, self.classes, {}, pd.DataFrame())
        study, tested = self.final.study, [load_tensors(fold.tested) for fold in self.folds]
        log_odds = {name: pooled(self.folds, [each[name] for each in tested]) for name in tested[0]}
        log_odds |= {name: values.numpy() for name, values in load_tensors(self.baselines).items()}
        probabilities = evaluation_tables.probabilities_of(log_odds)
        numbers = [torch.full((len(s.held_out),), k) for k, s in enumerate(self.folds, 1)]
        path = evaluation_path(study.out_dir, self.name)
        record = fields_of(EvaluationRecord(self.request_hash))
        evaluation_tables.write_predictions(
            path, study.scans, self.classes, probabilities, pooled(self.folds, numbers), record
        )
        metrics = evaluation_tables.all_metrics(probabilities, study.sample)
        write_table(self.model_out / checks.METRICS, metrics)
        return Evaluation(study, self.classes, probabilities, metrics)

    def _manifest(self, fold: Fold, metrics: list[dict[str, object]]) -> Manifest:
        study, ages = fold.study, fold.sample.age[~np.isnan(fold.sample.age)]
        stored = [study.preprocessing(row) for row in fold.rows]
        return Manifest(
            name=self.name,
            method=study.config.method,
            settings=dataclasses.asdict(fold.settings),
            classes=list(self.classes),
            label_set=LABEL_SET,
            preprocessing=[stored[0].preprocessing],
            segmenter_sha256=checksum_of(BUNDLED_SEGMENTER),
            ages=[float(ages.min()), float(ages.max())] if len(ages) else None,
            people=list(fold.sample.people_per_class()),
            metrics=metrics,
            fingerprints=sorted({each.source_fingerprint for each in stored}),
            trained_with=__version__,
            request_hash=self.request_hash,
        )

    def _write_bundle(self, folder: Path, fold: Fold, manifest: Manifest) -> None:
        write_bytes(folder / bundles.WEIGHTS, fold.weights.read_bytes())
        write_bytes(folder / bundles.COVERAGE, fold.study.coverage_path.read_bytes())
        if self.norms:
            write_bytes(folder / bundles.NORMS, self.norms.read_bytes())
        seal_bundle(folder, manifest)
