"""A map of t on the template, outlined where it survives the correction."""

from typing import Any

import numpy as np
import pandas as pd

from braingrade.group.analyses.voxelwise import ALPHA, VoxelTest, on_working_grid
from braingrade.group.analysis import Analysis
from braingrade.group.figures.figure import TWO_COLUMNS_MM, Figure, canvas
from braingrade.imaging.template import template, template_brain
from braingrade.reports import pictures, slices


def voxels_figure(analysis: Analysis) -> Figure | None:
    if not (tests := analysis.voxel_tests):
        return None
    table = pd.DataFrame([analysis.result_set.names | test.summary() for test in tests])
    limit = float(table["t"].abs().max())
    with canvas(TWO_COLUMNS_MM, 6 + 38 * len(tests)) as page:
        rows = page.drawing.subfigures(len(tests), squeeze=False)[:, 0]
        for row, test in zip(rows, tests, strict=True):
            _draw(row, test, limit)
        caption = (
            "t in blocks of 3 mm, outlined where the corrected p is under 0.05. Grey was not "
            "tested. In each row, the last slice passes through the peak."
        )
        return page.finish(f"{analysis.result_set.name}_voxels", "voxelwise", caption, table)


def _draw(row: Any, test: VoxelTest, limit: float) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    t, significant = on_working_grid(test.t), on_working_grid(test.p) < ALPHA
    chosen = slices.showing(~np.isnan(t), template_brain().numpy())[:4]
    chosen.append(slices.Slice(slices.CORONAL, int(test.summary()["y"])))
    widths = [where.of(t).shape[1] / where.of(t).shape[0] for where in chosen]
    panels = row.subplots(1, len(chosen), width_ratios=widths)
    colours = LinearSegmentedColormap.from_list("t", pictures.SCALE / 255)
    for axes, where in zip(panels, chosen, strict=True):
        axes.imshow(where.of(template().numpy()), "gray", vmin=0)
        shown = axes.imshow(
            where.of(t), colours, vmin=-limit, vmax=limit, alpha=0.85, interpolation="nearest"
        )
        if where.of(significant).any():
            axes.contour(where.of(significant), [0.5], colors="black", linewidths=0.6)
        for side, x in zip(where.sides, (0.03, 0.91), strict=True):
            axes.text(x, 0.9, side, color="white", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[], xlabel=where.caption)
    row.suptitle(test.hypothesis.name, size=7.5)
    row.colorbar(shown, ax=panels, label="t", shrink=0.8, pad=0.01, aspect=12)
