"""What the columns of the group's tables mean, beyond those that a scan's tables have too."""

from collections.abc import Iterable
from typing import Any

from braingrade.derivatives.columns import COLUMNS

Dictionary = dict[str, dict[str, Any]]
_SHARED = {
    "person": "Whose scan it is: the participant, unless a table says whose a plain image is.",
    "sex": "F or M.",
    "site": "The site, from --site-column.",
    "years_from_baseline": "Years since the person's first scan in this analysis.",
    "preprocessing": "The recipe of --preproc.",
    "icv_mm3": "Head size: intracranial volume (ICV) in mm^3.",
    "icv_estimated": "true: the head is cut or stripped, so its ICV comes from the registration.",
    "baseline_predictor": "The person's first class or number, on their usable scans from then on.",
    "followed": "Whether the scan is in the change per year: it is usable, and the person has "
    "visits at least three months apart, at this site and by this recipe.",
    "column": "The column of wide.tsv that was analysed.",
    "people": "The people who were analysed.",
    "visits": "Their visits. The scans of one visit are averaged.",
    "f": "F of the overall test that all classes are alike.",
    "df": "Residual degrees of freedom.",
    "change_per_year": "The least-squares slope over the person's visits, in the measure's units.",
    "change_se": "Its standard error, from the noise of a visit pooled over people.",
    "percent_per_year": "The change in percent a year, from the slope of log volume.",
    "percent_se": "Its standard error, in percentage points.",
    "test": "rate: a group's own rate, against none. difference: of the groups' rates.",
    "rate": "Change per year, or the difference in it: percent for a volume, else the measure's "
    "units. For a continuous predictor, the difference is per unit of it.",
    "group": "The class, or everyone.",
    "variable": "What is described, at each person's first scan.",
    "tested_mm3": "The volume that all maps cover, which was tested.",
    "significant_mm3": "The volume with a corrected p under 0.05.",
    "false_positive_rate": "1 - specificity. Each person counts once.",
    "sensitivity": "The share of the second class that is called so.",
}
_CONTRAST = "Two classes; overall, the test of all classes; or slope, of a continuous predictor."
_Q = "The Benjamini-Hochberg false discovery rate over this measure's structures and pairs."
# Where a name means something else than in a scan's or a training's tables.
_OWN = {
    "wide": {
        "age": "The age at the scan, in years.",
        "predictor": "The class or number with which the scan is in the statistics; else n/a.",
    },
    "statistics": {
        "contrast": _CONTRAST,
        "difference": "The second class minus the first, or the slope per unit of a continuous "
        "predictor, adjusted for the covariates.",
        "effect_size": "The difference over the residual standard deviation, like Cohen's d. "
        "For a slope, the difference per standard deviation of the predictor.",
        "q": _Q,
    },
    "rates": {
        "contrast": f"The group whose rate it is. For a difference: {_CONTRAST}",
        "t": "The rate over its standard error.",
        "p": "Two-sided, from a mixed model with an intercept and a slope for each person.",
        "q": _Q,
    },
    "sample": {
        "level": "The category that is counted.",
        "people": "How many have this level, or a value.",
        "mean": "Mean over people.",
        "sd": "Standard deviation over people.",
    },
    "voxelwise": {
        "contrast": _CONTRAST,
        "t": "The t of largest size, which lies at x, y and z.",
        "p": "Its two-sided p, corrected for all voxels and pairs of classes by permutation.",
    }
    | {axis: f"The peak's {axis} in template space, in mm." for axis in "xyz"},
    "values": {
        "group": "The class or the site, or the value of a continuous predictor.",
        "value": "The mean of the person's scans, without adjustment.",
    },
    "trajectories": {"value": "Percent change since the person's first visit."},
}


def dictionary(table: str, columns: Iterable[str]) -> Dictionary:
    texts = _SHARED | _OWN.get(table, {})
    return {
        name: {"Description": texts[name]} if name in texts else COLUMNS[name] for name in columns
    }
