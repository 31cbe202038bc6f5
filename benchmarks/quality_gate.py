"""Does the quality gate give simulated damage its right result, and leave good scans alone?"""

import dataclasses
import logging
import operator
import tempfile
from pathlib import Path

import msgspec
import nibabel as nib
import pandas as pd

import braingrade
from benchmarks.common import LABELS, VOLUMES, anat, table
from benchmarks.quality_cases import KINDS, Kind
from benchmarks.quality_damage import Head
from benchmarks.quality_good_scans import good_verdicts, report_good_scans
from benchmarks.quality_time import report_time
from braingrade.imaging.verdict import Verdict, topic_of
from braingrade.runtime.files import checksum_of, write_bytes
from braingrade.segmentation.labels import AMYGDALAE, HIPPOCAMPI
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from recipes.arguments import arguments

HEADS = {
    "OAS10019": "tuning",
    "sagittal": "tuning",
    "conformed": "held out",
    "longneck": "held out",
}
AGE = 75  # for every head, so that each gets a probability
STEADY_VOLUME, STEADY_PROBABILITY = 0.03, 0.05


@dataclasses.dataclass(frozen=True)
class Result:
    verdict: Verdict
    hippocampi: float | None = None
    amygdalae: float | None = None
    probabilities: tuple[float, ...] = ()  # of the default models


def process(path: Path, out: Path) -> Result:
    scan = braingrade.Scan(path, AGE)
    outcome = braingrade.process_scan(scan, out)
    if outcome.verdict.failures:
        return Result(outcome.verdict)
    volumes = table(out / scan.folder / f"{scan.stem}_{VOLUMES}", "index")["volume_mm3"]
    sums = (float(volumes[list(labels)].sum()) for labels in (HIPPOCAMPI, AMYGDALAE))
    return Result(outcome.verdict, *sums, tuple(row["probability"] for row in outcome.predictions))


def damaged_result(head: Head, kind: Kind, severity: int, stored: Path) -> Result:
    """Only the result is kept, since the images would fill a disk."""
    if not stored.exists():
        values = kind.make(head, *kind.severities[severity]).numpy()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sub-damaged_T1w.nii")
            nib.Nifti1Image(values, head.volume.affine).to_filename(path)
            result = process(path, Path(folder, "out"))
        write_bytes(stored, msgspec.json.encode(result))
        logging.info("%s: %s", stored.stem, result.verdict.reasons)
    return msgspec.json.decode(stored.read_bytes(), type=Result)


def changes(result: Result, clean: Result) -> dict[str, float]:
    if not result.probabilities:
        return {}
    return {
        "hippocampi": result.hippocampi / clean.hippocampi - 1,
        "amygdalae": result.amygdalae / clean.amygdalae - 1,
        "probability": max(map(operator.sub, result.probabilities, clean.probabilities), key=abs),
    }


def is_right(kind: Kind, result: Result, clean: Result) -> bool:
    verdict, change = result.verdict, changes(result, clean)
    if verdict.failures:
        return kind.fails_for is not None and kind.fails_for in verdict.failures[0]
    warned = set(map(topic_of, verdict.warnings)) - set(map(topic_of, clean.verdict.warnings))
    steady = (
        max(abs(change["hippocampi"]), abs(change["amygdalae"])) <= STEADY_VOLUME
        and abs(change["probability"]) <= STEADY_PROBABILITY
    )
    return kind.warns_of in warned or (kind.steady and steady) or (kind.passes and not warned)


def head_rows(data: Path, folder: Path, name: str, kinds: list[str]) -> list[dict[str, object]]:
    source = anat(data / "scans", f"sub-{name}")
    clean = process(source, folder / "clean")
    head, rows = Head.read(source, anat(folder / "clean", f"sub-{name}", LABELS)), []
    for each in kinds:
        for severity in range(len(KINDS[each].severities)):
            stored = folder / f"{name}-{each}-{severity + 1}.json"
            result = damaged_result(head, KINDS[each], severity, stored)
            case = {"role": HEADS[name], "head": name, "kind": each, "severity": severity + 1}
            verdict = {
                "right": is_right(KINDS[each], result, clean),
                "status": result.verdict.status,
                "topics": " ".join(dict.fromkeys(map(topic_of, result.verdict.reasons))),
            }
            rows.append(case | verdict | changes(result, clean) | result.verdict.measures)
    return rows


def report_damage(data: Path, work: Path, heads: list[str], kinds: list[str]) -> None:
    folder = work / "quality" / f"{braingrade.__version__}-{checksum_of(BUNDLED_SEGMENTER)[:8]}"
    cases = pd.DataFrame([row for name in heads for row in head_rows(data, folder, name, kinds)])
    cases.to_csv(folder / "cases.tsv", sep="\t", index=False, na_rep="n/a")
    counts = cases.pivot_table("right", "kind", "role", ["sum", "count"], margins=True, sort=False)
    print(f"Right results:\n{counts.to_string()}")
    shown = [
        "head",
        "kind",
        "severity",
        "status",
        "topics",
        "hippocampi",
        "amygdalae",
        "probability",
    ]
    wrong = cases[~cases["right"]].reindex(columns=shown)
    print(f"Wrong results:\n{wrong.round(3).to_string(index=False, na_rep='')}")


def main() -> None:
    args = arguments(
        __doc__,
        only={"choices": ["damage", "good", "time"]},
        heads={"nargs": "+", "choices": HEADS, "default": list(HEADS)},
        kinds={"nargs": "+", "choices": KINDS, "default": list(KINDS)},
    )
    if args.only in (None, "damage"):
        report_damage(args.data, args.work, args.heads, args.kinds)
    if args.only in (None, "good"):
        report_good_scans(args.data, good_verdicts(args.data, args.work))
    if args.only in (None, "time"):
        report_time([anat(args.data / "scans", f"sub-{name}") for name in args.heads])


if __name__ == "__main__":
    main()
