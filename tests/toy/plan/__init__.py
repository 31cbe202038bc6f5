"""The training of the toy method: each class's mean volume."""

from functools import partial

import torch
from braingrade.methods.toy import volume_of

from braingrade.training.folds import model_log_odds
from braingrade.training.study import PREPARED


def fold_tasks(fold):
    fit = fold.task(fold.weights, partial(_fit, fold), [PREPARED], 1)
    test = fold.task(fold.tested, partial(_test, fold), [fit.name], 1)
    return [fit, test] if len(fold.held_out) else [fit]


def write_extras(folder, final, folds):
    return f"The toy measures label {final.settings.label}."


def _fit(fold):
    inputs = fold.study.inputs(fold.rows, fold.settings.input_kind, dict)
    volumes = torch.tensor([volume_of(prepared, fold.settings) for prepared in inputs])
    sick = torch.from_numpy(fold.sample.is_patient)
    return {"means": torch.stack([volumes[~sick].mean(), volumes[sick].mean()])}


def _test(fold):
    return model_log_odds(fold.assess_held_out())
