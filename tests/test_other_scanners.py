"""Copies of a simulated scan from other scanners."""

import numpy as np
import pytest
import torch

from braingrade.imaging.geometry import WORKING_GRID
from braingrade.imaging.intensity import GREY, WHITE
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.template import template
from braingrade.training import other_scanners


@pytest.fixture(scope="module")
def slab():
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[:, :, 80:110] = True
    image = 40 + (GREY - 40) * template("gm") + (WHITE - 40) * template("wm")
    return Preprocessed(image * coverage, coverage, None, False, 1.0)


@pytest.mark.parametrize("change", other_scanners.CHANGES, ids=lambda change: change.__name__)
def test_a_copy_differs_but_keeps_its_anatomy_its_scale_and_its_faces(slab, change, monkeypatch):
    monkeypatch.setattr(other_scanners, "CHANGES", {change: 1.0})
    monkeypatch.setattr(other_scanners, "MAX_LOG_GAMMA", 0.0)  # it would hide a change of nothing
    copy = other_scanners.on_another_scanner(slab, np.random.default_rng(0)).image
    white = (template("wm") > 0.9) & slab.coverage
    assert 0.5 < (copy - slab.image)[slab.coverage].abs().mean() < 15
    assert np.corrcoef(copy[slab.coverage], slab.image[slab.coverage])[0, 1] > 0.97
    for part in (slice(None), slice(80, 81)):  # all of it, and its lower face
        before, after = (each[..., part][white[..., part]].mean() for each in (slab.image, copy))
        assert abs(after / before - 1) < 0.04
    assert not copy[~slab.coverage].any()
