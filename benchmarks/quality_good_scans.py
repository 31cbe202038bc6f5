"""Does the quality gate leave good scans alone, however old or ill their owners are?"""

from pathlib import Path

import pandas as pd

import braingrade
from benchmarks.common import people
from braingrade.imaging.limits import VOXEL_SIZE
from braingrade.imaging.score import SCORE
from braingrade.imaging.verdict import Verdict, topic_of
from braingrade.segmentation.limits import ALL_LIMITS

DATASETS = ("scans", "ixi", "miccai", "oasis1-whole", "oasis1-slabs")


def good_verdicts(data: Path, work: Path) -> dict[Path, Verdict]:
    """The other benchmarks use the same folders, so their derivatives are reused."""
    verdicts = {}
    for name in DATASETS:
        phenotypes = braingrade.Phenotypes(data / name)
        for path in sorted((data / name).glob("sub-*/**/*_T1w.nii.gz")):
            scan, options = (
                phenotypes.describe(braingrade.Scan(path)),
                braingrade.Options(models=()),
            )
            outcome = braingrade.process_scan(scan, work / name, options)
            verdicts[path.relative_to(data)] = outcome.verdict
    return verdicts


def report_good_scans(data: Path, verdicts: dict[Path, Verdict]) -> None:
    flagged = {
        path: verdict
        for path, verdict in verdicts.items()
        if verdict.failures or set(map(topic_of, verdict.warnings)) - {VOXEL_SIZE.topic}
    }
    failed = sum(bool(verdict.failures) for verdict in flagged.values())
    print(f"Of {len(verdicts)} good scans, {failed} fail, and {len(flagged) - failed} warn:")
    for path, verdict in flagged.items():
        print(f"  {path.name}: {'; '.join(verdict.reasons)}")
    measures = pd.DataFrame(
        [verdict.measures for verdict in verdicts.values()],
        pd.MultiIndex.from_tuples([path.parts[:2] for path in verdicts]),
    )
    ranges = measures.reindex(columns=[*(limit.measure for limit in ALL_LIMITS), SCORE])
    print(ranges.agg(["count", "min", "median", "max"]).T.round(3).to_string())
    for name, column in (("ixi", "age"), ("oasis1-slabs", "cdr")):
        scores, other = measures.loc[name, SCORE], people(data / name)[column]
        found = {method: round(scores.corr(other, method), 2) for method in ("pearson", "spearman")}
        print(f"{SCORE} against {column} in {name}: {pd.Series(found).to_dict()}")
