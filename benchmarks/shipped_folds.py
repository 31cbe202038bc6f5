"""The folds behind a bundled model's card. They are trained again, unless they are cached."""

from collections.abc import Sequence
from pathlib import Path

import braingrade
from braingrade.methods.bundles import open_bundle
from braingrade.methods.protocol import Model
from braingrade.methods.registry import METHODS
from braingrade.runtime.devices import CPU
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold
from braingrade.training.publishing import Publication
from braingrade.training.train import Request, plan_training
from recipes import oasis1


def cross_validation(data: Path, work: Path, model: str) -> Publication:
    manifest = open_bundle(model).manifest
    settings = {"method": manifest.method, **manifest.settings}
    folder = oasis1.train(data, work, manifest.method, **settings).folder
    config, options = braingrade.load_config(**settings), braingrade.Options(models=()).resolve()
    out = work / "oasis1-slabs"
    request = Request(oasis1.cohort(data), ("CN", "AD"), out, folder, config, options)
    return plan_training(request, work / "fits")[1]


def held_out_models(folds: Sequence[Fold]) -> dict[int, Model]:
    """For each of the study's rows, the model that never saw that person."""
    study, models = folds[0].study, {}
    load = METHODS[study.config.method].load_model
    for fold in folds:
        model = load(fold.settings, study.coverage(), load_tensors(fold.weights), CPU)
        models |= dict.fromkeys(fold.held_out.tolist(), model)
    return models
