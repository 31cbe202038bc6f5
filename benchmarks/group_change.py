"""What change per year does the group level report for planted loss, and for real rescans?

Each of the manually labelled test heads gets a second visit, a year later, with simulated loss in
both hippocampi. The real rescans are labelled as a year apart too.
"""

from pathlib import Path

import pandas as pd

from benchmarks.common import BRAINGRADE, new_dataset, output_of, participant, people, timed
from benchmarks.segmenter_response import planted
from recipes.arguments import folders
from recipes.segmenter.sources import manual_scans

LOSS = 0.04
RESCANNED, PLANTED = "rescanned", "planted"


def visit(root: Path, person: str, month: int) -> Path:
    session = f"ses-M{month:03d}"
    path = root / person / session / "anat" / f"{person}_{session}_T1w.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def followed_dataset(data: Path, root: Path) -> pd.DataFrame:
    """Write the dataset, and return its people with the percent that each truly lost."""
    rows = {}
    for scan in manual_scans(data, "test"):
        source, session = scan.name.split("_")[:2]
        kind = PLANTED if session == "ses-1" else RESCANNED
        person, truth = f"{source}{kind}", 0.0
        visit(root, person, 0).write_bytes(Path(str(scan).replace(session, "ses-1")).read_bytes())
        if kind == PLANTED:
            manual = output_of(scan, data / "miccai-labels", "seg-braincolor_dseg.nii.gz")
            # The warp takes less than it is asked to, by the manual labels, so it is asked again.
            image, truth = planted(scan, manual, LOSS * LOSS / planted(scan, manual, LOSS)[1])
            image.to_filename(visit(root, person, 12))
        else:
            visit(root, person, 12).write_bytes(scan.read_bytes())
        facts = people(data / "miccai").loc[source, ["age", "sex"]].to_dict()
        rows[person] = facts | {"kind": kind, "true_percent": -100 * truth}
    table = pd.DataFrame(rows).T
    new_dataset(root, table)
    return table


if __name__ == "__main__":
    data, work = folders(__doc__)
    root, out = work / "followed", work / "followed/derivatives"
    truths = followed_dataset(data, root)
    participant(root, out, "--preprocess-only")
    # Apart, since the planted visits lack a rescan's noise, and would narrow its intervals.
    for kind, own in truths.groupby("kind"):
        options = "--analysis", kind, "--participant-label", *own.index, "--covariates"
        timed(BRAINGRADE, root, out, "group", *options)
        changes = pd.read_csv(out / "group" / kind / "changes.tsv", sep="\t")
        changes = changes[changes["name"] == "Hippocampus"].set_index("participant_id")
        print(own[["true_percent"]].join(changes[["percent_per_year", "percent_se"]]).to_string())
        rates = pd.read_csv(out / "group" / kind / "rates.tsv", sep="\t")
        shown = rates.set_index("name").loc[
            ["Hippocampus", "Brain"], ["rate", "ci_low", "ci_high", "p"]
        ]
        print(shown.round(3).to_string())
        print(f"{(rates['q'] < 0.05).sum()} of {rates['q'].count()} volumes change at q < 0.05\n")
