"""The training of the method ``volumes``: one small fit for each fold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from braingrade.derivatives.tables import table_text
from braingrade.methods.protocol import Z_SCORES, Tensors
from braingrade.methods.volumes.fitting import fit_volumes
from braingrade.runtime.files import write_bytes
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.labels import NAMES
from braingrade.training.folds import Fold, model_log_odds

WEIGHTS_TABLE = "weights.tsv"


def fold_tasks(fold: Fold) -> list[Task]:
    fit = fold.task(fold.weights, partial(_fit, fold), [], 0.5)
    test = fold.task(fold.tested, partial(_test, fold), [fit.name], 0.1)
    return [fit, test] if len(fold.held_out) else [fit]


def write_extras(folder: Path, final: Fold, folds: Sequence[Fold]) -> str:
    saved = load_tensors(final.weights)
    table = pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values()})
    table["weight"] = saved["weights"].numpy().round(4)
    write_bytes(folder / WEIGHTS_TABLE, table_text(table).encode())
    return (
        f"Someone whose every volume is usual has log-odds of {float(saved['intercept']):.2f}. "
        f"`{WEIGHTS_TABLE}` says what each SD of atrophy in a structure adds to that. The bundle "
        "holds the norms that it was trained with, and always uses those."
    )


def _fit(fold: Fold) -> Tensors:
    z = np.stack(list(fold.study.inputs(fold.rows, Z_SCORES, lambda z: z.numpy())))
    return fit_volumes(z, fold.sample, fold.settings, fold.seed("inner")).tensors()


def _test(fold: Fold) -> Tensors:
    return model_log_odds(fold.assess_held_out())
