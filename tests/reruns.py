"""For tests that run one scan again and again."""

import importlib
import json
import pkgutil
import sys

import numpy as np
import pytest

import braingrade
from braingrade.participant.stages import preprocess, segment
from braingrade.segmentation.shipped import BUNDLED_NORMS
from tests.helpers import anat, table

VOLUMES = "seg-braincolor_morph.tsv"
_remembered = {}


def _remembering(function, key):
    def call(*arguments):
        name = function.__name__, key(*arguments)
        if name not in _remembered:
            _remembered[name] = function(*arguments)
        return _remembered[name]

    return call


@pytest.fixture
def quickly(monkeypatch):
    """The two costly calculations give their real results, but compute each only once."""

    def digest(tensor):
        return hash(tensor.numpy().tobytes())

    by_head = _remembering(
        preprocess.preprocess,
        lambda head, recipe: (digest(head.data), head.affine.tobytes(), recipe),
    )
    monkeypatch.setattr(preprocess, "preprocess", by_head)
    by_image = _remembering(segment.segment, lambda network, image, *_: digest(image))
    monkeypatch.setattr(segment, "segment", by_image)


def set_version(monkeypatch, version):
    # A module that was first imported later would keep the version for all other tests.
    for module in pkgutil.walk_packages(braingrade.__path__, "braingrade."):
        if module.name.split(".")[1] not in ("methods", "imaging"):
            importlib.import_module(module.name)
    for name, module in list(sys.modules.items()):
        if name.startswith("braingrade") and "__version__" in vars(module):
            monkeypatch.setattr(module, "__version__", version)


def own_norms(path, spread_factor=2.0, **changes):
    """The bundled norms with another spread, so that z is known to shrink by that factor."""
    content = json.loads(BUNDLED_NORMS.read_text())
    content["spread"] = np.multiply(content["spread"], spread_factor).tolist()
    path.write_text(json.dumps(content | changes))
    return path


def predictions(out, label="left"):
    return table(anat(out, label, "predictions.tsv"), "model")


def z_scores(out, label="left"):
    return table(anat(out, label, VOLUMES))["volume_z"].to_numpy()
