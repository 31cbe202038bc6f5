"""Labels, their sums and colours, and the read-out of the network."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from braingrade.derivatives.label_tables import write_label_tables
from braingrade.imaging.conforming import conform
from braingrade.imaging.geometry import WORKING_GRID, Grid, Volume, grid_points
from braingrade.imaging.template import template
from braingrade.segmentation import labels as names
from braingrade.segmentation.composites import COMPOSITES, composite_volumes
from braingrade.segmentation.islands import without_islands
from braingrade.segmentation.native_labels import labels_on
from braingrade.segmentation.segmenter import Segmentation
from braingrade.segmentation.volumes import shown_whole


def test_the_labels_are_braincolors(data):
    rows = (data / "braincolor_dseg.tsv").read_text().splitlines()[1:]
    assert [f"{label}\t{name}" for label, name in names.NAMES.items()] == rows


def test_lobes_and_grey_matter_are_those_of_muse(data):
    table = pd.read_csv(data / "tables/muse_regions.tsv", sep="\t", index_col="name")["labels"]
    lobes = ("Frontal", "Limbic", "Occipital", "Parietal", "Temporal")
    for ours, theirs in {"Grey matter": "GM", **{f"{n} cortex": f"{n}_GM" for n in lobes}}.items():
        assert sorted(COMPOSITES[ours]) == sorted(map(int, table[theirs].split()))


def test_brain_ventricles_and_other_fluid_make_up_the_icv():
    assert sorted(COMPOSITES["Brain"] + COMPOSITES["Ventricles"] + (1,)) == [*names.LABELS]


def test_a_sum_is_unknown_only_if_one_of_its_parts_is():
    volumes = np.array(names.LABELS, float)
    volumes[names.LABELS.index(32)] = np.nan  # the left amygdala
    both, right = (
        dict(zip(COMPOSITES, composite_volumes(volumes, side), strict=True))
        for side in ("", "Right")
    )
    assert (both["Hippocampus"], right["Hippocampus"], right["Amygdala"]) == (47 + 48, 47, 31)
    assert np.isnan([both["Amygdala"], both["Brain"]]).all()


def test_the_three_colour_tables_agree(tmp_path):
    write_label_tables(tmp_path)
    bids = pd.read_csv(tmp_path / "seg-braincolor_dseg.tsv", sep="\t", index_col="index")
    snap, freeview = (
        pd.read_csv(tmp_path / f"seg-braincolor_{name}.txt", sep=" ", header=None, index_col=0)[1:]
        for name in ("itksnap", "freeview")
    )
    colours = [[int(part, 16) for part in re.findall(r"\w\w", text)] for text in bids["color"]]
    assert snap[[1, 2, 3]].values.tolist() == freeview[[2, 3, 4]].values.tolist() == colours
    assert (snap.loc[48, 7], freeview.loc[48, 1]) == ("Left Hippocampus", "Left-Hippocampus")
    assert bids["color"].nunique() == 7 + 63  # the unpaired labels, and the pairs


def test_a_border_is_placed_between_working_voxels():
    """The probability of label 47 passes one half at x = 0.3 mm."""
    share = (0.5 + (grid_points(WORKING_GRID)[..., 0] - 0.3) / 4).clamp(0, 1)
    first = torch.where(share > 0.5, 47, 44).byte()
    found = Segmentation(first, 47 + 44 - first, share.maximum(1 - share), torch.zeros(133))
    for x, expected in ((0.25, 44), (0.35, 47)):
        affine = np.eye(4)
        affine[0, 3] = x
        assert labels_on(found, Grid((2, 2, 2), affine))[0, 0, 0] == expected


def test_a_stray_voxel_of_the_hippocampus_joins_what_surrounds_it():
    labels = torch.full((20, 9, 9), 44, dtype=torch.uint8)
    labels[1:5, 1:5, 1:5], labels[8:11, 1:5, 1:5] = 47, 47  # cut in two, as by a slab
    labels[14:] = 170
    expected = labels.clone()
    labels[17, 4, 4] = 47
    assert torch.equal(without_islands(labels), expected)


def test_a_structure_that_runs_into_the_unseen_is_not_whole():
    labels = (template("wm") > 0.9).to(torch.uint8) * 44
    labels[80:84, 80:84, 20:24], labels[60:64, 80:84, 20:24] = 47, 1
    coverage = grid_points(WORKING_GRID)[..., 2] < 30
    whole = shown_whole(labels * coverage, coverage, stripped=False)
    assert [label for label, shown in zip(names.LABELS, whole, strict=True) if shown] == [1, 47]
    assert shown_whole(labels * coverage, coverage, stripped=True).sum() == 1


def ball_in_air(air):
    distance = ndimage.distance_transform_edt(np.pad([[[0]]], 24, constant_values=1))
    values = np.where(distance < 18, 120 - 4 * distance, air(distance.shape))
    return Volume(torch.from_numpy(values).float(), np.diag([4.0, 4, 4, 1]))


AIRS = {
    "stripped": np.zeros,
    "noise": lambda shape: np.random.default_rng(0).rayleigh(3, shape),
    "mp2rage": lambda shape: np.random.default_rng(0).uniform(0, 120, shape),
}


@given(st.sampled_from([*AIRS]), st.floats(-500, 500))
def test_where_zero_lies_changes_nothing(air, offset):
    head = ball_in_air(AIRS[air])
    conformed = conform(head.with_data(head.data + offset)).data
    torch.testing.assert_close(conformed, conform(head).data, atol=1e-3, rtol=0)
    assert conformed[24, 24, 24] == pytest.approx(120, abs=1.5)


def test_an_offset_is_found_inside_zeros_that_pad_the_image():
    head = ball_in_air(AIRS["noise"])
    padded = head.with_data(torch.nn.functional.pad(head.data + 60, [6] * 6))
    assert conform(padded).data[30, 30, 30] == pytest.approx(120, abs=1.5)
