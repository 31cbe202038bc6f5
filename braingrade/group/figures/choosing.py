"""The figures that a study's results allow."""

from collections.abc import Sequence

from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.change import rates_figure, trajectories_figure
from braingrade.group.figures.effects import effects_figure, roc_figure
from braingrade.group.figures.figure import Figure
from braingrade.group.figures.values import sites_figure, values_figure
from braingrade.group.figures.voxels import voxels_figure


def draw_figures(analyses: Sequence[Analysis], study: Study) -> list[Figure]:
    contrast = study.main_contrast
    figures = [values_figure(analyses, study), contrast and roc_figure(analyses, contrast.name)]
    for each in analyses:
        figures += [
            effects_figure(each, study, "grade" if each.result_set.models else "volume_mm3"),
            voxels_figure(each),
            sites_figure(each.result_set, study),
            trajectories_figure(each, study),
            rates_figure(each, study),
        ]
    return [figure for figure in figures if figure]
