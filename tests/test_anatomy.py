"""Lesions are told from atrophy, in a simulated brain whose labels are known."""

import numpy as np
import pytest
import torch

from braingrade.imaging.geometry import WORKING_GRID, grid_points
from braingrade.imaging.template import template, template_brain
from braingrade.segmentation.anatomy import check_anatomy
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.limits import ALL_LIMITS
from braingrade.segmentation.segmenter import Segmentation

FLUID, VENTRICLE, WHITE, CORTEX = 1, 52, 45, 143
TYPICAL = np.array([800.0 if label in (4, 49, 50) else 7000.0 for label in LABELS])
LEFT, RIGHT, MIDLINE = (-35, -20, 25), (35, -20, 25), (0, 25, 10)


@pytest.fixture(scope="module")
def check():
    grey, white, points = template("gm") > 0.5, template("wm") > 0.5, grid_points(WORKING_GRID)
    clean_labels = template_brain().byte().masked_fill(grey, CORTEX).masked_fill(white, WHITE)
    clean = 50.0 * template_brain() + 100 * grey + 200 * white

    def check(*balls, volumes=None, doubt=0.0, seen=lambda x, y, z: z < 200):
        image, labels, lead = clean.clone(), clean_labels.clone(), torch.ones_like(clean)
        for centre, radius, intensity, label in balls:
            ball = (points - torch.tensor(centre)).norm(dim=-1) < radius
            image[ball], labels[ball] = intensity, label
        lead[:, :, ::2][
            torch.rand(lead[:, :, ::2].shape, generator=torch.manual_seed(0)) < doubt
        ] = 0.6
        mm3 = TYPICAL * [(volumes or {}).get(label, 1) for label in LABELS]
        coverage = seen(*points.unbind(-1))
        found = Segmentation(labels * coverage, labels, lead, torch.from_numpy(mm3))
        return check_anatomy(image * coverage, coverage, found, TYPICAL)

    return check


def broken(verdict):
    return {
        limit.measure for limit in ALL_LIMITS if verdict.measures.get(limit.measure, 0) > limit.high
    }


@pytest.mark.parametrize(
    ("ball", "measure"),
    [
        ((LEFT, 20, 50, FLUID), "LostTissueMl"),
        ((RIGHT, 16, 150, CORTEX), "OneSidedGrey"),
        ((RIGHT, 16, 95, WHITE), "OneSidedGrey LabelMismatch"),
        ((MIDLINE, 24, 150, CORTEX), "SolidGrey"),
        ((MIDLINE, 12, 400, WHITE), "LabelMismatch"),
    ],
)
def test_a_lesion_fails_whichever_label_it_gets(check, ball, measure):
    verdict = check(ball)
    assert broken(verdict) == set(measure.split())
    assert verdict.failures[0].startswith("anatomy: ")


def test_lost_tissue_is_a_little_less_than_the_cavity(check):
    ball_ml = 4 / 3 * np.pi * 2**3
    assert 0.6 * ball_ml < check((LEFT, 20, 50, FLUID)).measures["LostTissueMl"] < ball_ml


def test_atrophy_passes_even_if_one_ventricle_and_one_hippocampus_have_more_of_it(check):
    fissures = [(side, 18, 50, FLUID) for side in (LEFT, RIGHT)]
    volumes = {47: 0.7, 48: 0.4, 4: 4, 49: 5, 50: 9, 51: 3, 52: 6}
    assert check(*fissures, ((-18, -50, 20), 18, 50, VENTRICLE), volumes=volumes).status == "pass"


def test_hydrocephalus_is_named(check):
    verdict = check(volumes={4: 5, 49: 15, 50: 15, 59: 0.5, 60: 0.5})
    assert verdict.measures["VentricleExcess"] == pytest.approx(28 / 21, abs=0.001)
    assert "hydrocephalus" in verdict.failures[0]


@pytest.mark.parametrize(
    ("volumes", "measure"), [({48: 2.1}, "MedialTemporalSize"), ({44: 0.6}, "LobarAsymmetry")]
)
def test_implausible_volumes_fail(check, volumes, measure):
    assert broken(check(volumes=volumes)) == {measure}


def test_bright_vessels_warn(check):
    verdict = check(*[((0, y, 45), 4, 400, FLUID) for y in (-50, -30, -10, 10)])
    assert (verdict.status, verdict.warnings[0][:12]) == ("warn", "enhancement:")


def test_white_matter_that_is_as_dark_as_grey_on_both_sides_passes(check):
    assert check(*[(side, 12, 150, WHITE) for side in (LEFT, RIGHT)]).status == "pass"


def test_the_segmenters_doubt_warns_and_then_fails(check):
    some, much = check(doubt=0.25), check(doubt=0.4)
    assert some.measures["UncertainShare"] == pytest.approx(0.25, abs=0.01)
    assert (some.status, much.failures[0][:13]) == ("warn", "segmentation:")


def test_a_slab_is_searched_for_lesions_and_its_unseen_side_is_none(check):
    def tilted(x, y, z):
        return (z + 0.3 * x - 25).abs() < 28

    def left(x, y, z):
        return x < 10

    assert check(seen=tilted, volumes={44: 0.5}).status == "pass"
    assert check(seen=left, volumes={44: 0.1}).status == "pass"
    assert broken(check((LEFT, 20, 50, FLUID), seen=tilted)) == {"LostTissueMl"}
