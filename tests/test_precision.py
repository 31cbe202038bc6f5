"""A whole scan in bfloat16 and in float32, on any CPU."""

import numpy as np
import pytest
import torch

import braingrade
from tests.helpers import ALL_MODELS, anat, table
from tests.precision import computing_in

pytestmark = pytest.mark.slow

PRECISIONS = torch.float32, torch.bfloat16


def test_both_precisions_give_nearly_the_same_results(bids, tmp_path):
    scan, options = (
        braingrade.Scan(anat(bids, "left"), 70, "F"),
        braingrade.Options(ALL_MODELS[1:]),
    )
    for dtype in PRECISIONS:
        with computing_in(dtype):
            braingrade.process_scan(scan, tmp_path / str(dtype), options)

    def in_both(ending, column):
        return [table(anat(tmp_path / str(each), "left", ending))[column] for each in PRECISIONS]

    full, reduced = in_both("seg-braincolor_desc-oasis1grading_grades.tsv", "grade")
    assert 0 < (full - reduced).abs().max() < 0.02
    assert full.isna().equals(reduced.isna())
    probabilities = in_both("predictions.tsv", "probability")
    np.testing.assert_allclose(*probabilities, atol=0.02, equal_nan=False)
