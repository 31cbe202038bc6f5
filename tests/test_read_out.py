"""The segmenter's shortcuts give what the plain computation gives."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from braingrade.imaging.geometry import CORNERS, WORKING_GRID
from braingrade.imaging.intensity import WHITE
from braingrade.imaging.template import template
from braingrade.runtime.devices import CPU, reduced_precision
from braingrade.segmentation.features import MARGIN, NEIGHBOURS, Features
from braingrade.segmentation.labels import to_labels
from braingrade.segmentation.network import View
from braingrade.segmentation.segmenter import VIEWED, segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter


@given(st.integers(0, 1000), st.sampled_from([1, 8]))
def test_the_voxels_of_a_cell_get_their_own_context_and_neighbours(seed, corners):
    rng = np.random.default_rng(seed)
    context, image = rng.random((3, 4, 5, 2)), rng.random(np.add((6, 8, 10), 2 * MARGIN))
    cells = rng.integers(0, (3, 4, 5), (7, 3))
    found = Features(*map(torch.from_numpy, (context, image))).at(torch.tensor(cells), corners)
    voxels = np.concatenate([2 * cells + corner for corner in CORNERS[:corners]])
    between = ndimage.map_coordinates(context[..., 1], voxels.T / 2, order=1, mode="nearest")
    np.testing.assert_allclose(found.context[:, 1], between)
    around = [image[*(voxels + step + MARGIN).T] for step in NEIGHBOURS]
    np.testing.assert_array_equal(found.around, around)


@torch.no_grad()
def test_scoring_only_nearby_classes_finds_the_best_two_of_all():
    network = load_segmenter(BUNDLED_SEGMENTER, CPU).network
    image, seen = 1.15 * WHITE * template(), torch.ones(WORKING_GRID.shape, dtype=torch.bool)
    found = segment(network, image, seen, 1.0)
    cells = (found.labels[::2, ::2, ::2] > 1).nonzero()[::40]
    with reduced_precision(CPU):
        [features] = network([View(image[VIEWED], seen[VIEWED], WORKING_GRID.crop(VIEWED), 1.0)])
        logits, classes = network.read_out(features.at(cells)).topk(2)
    voxels = torch.cat([2 * cells + torch.tensor(corner) for corner in CORNERS]).T
    assert (found.labels[*voxels] != to_labels(classes[:, 0])).float().mean() < 0.002
    assert (found.lead[*voxels] - logits.softmax(1)[:, 0]).abs().quantile(0.999) < 0.02
