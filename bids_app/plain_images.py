"""Find the scans in a folder of images that is not BIDS."""

from collections import defaultdict
from pathlib import Path

from bids_app.findings import Finding, finding_for
from bids_app.strays import UNIFORM, other_kind, outside_participants
from braingrade.cohort.image_names import has_entities, image_stem, is_image
from braingrade.cohort.scan import Scan


def plain_findings(root: Path) -> list[Finding]:
    """One for each image. Names that would share their outputs are all refused."""
    findings = [_judge(path, root) for path in outside_participants(root)]
    sharing: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        if finding.scan:  # without case, which some file systems ignore
            sharing[finding.scan.stem.lower()].append(finding.source)
    return [_unless_shared(f, sharing[f.scan.stem.lower()]) if f.scan else f for f in findings]


def _judge(path: Path, root: Path) -> Finding:
    source = path.relative_to(root).as_posix()
    if path.parent != root:
        return Finding(source, "skip", "in a subfolder; move it up, or give that folder")
    if not is_image(path.name):
        return Finding(source, "skip", "not NIfTI or MGZ; convert it")
    if not has_entities(image_stem(path.name)) and (kind := other_kind(path.name)):
        return Finding(source, "skip", f"its name says {kind}, not T1w")
    if image_stem(path.name).endswith("_UNIT1"):
        return Finding(source, "skip", UNIFORM)
    scan = Scan(path)
    if scan.dataset != root:
        return Finding(source, "refuse", f"it is part of {scan.dataset}; give that, or the file")
    return finding_for(scan)


def _unless_shared(finding: Finding, sources: list[str]) -> Finding:
    others = sorted(source for source in sources if source != finding.source)
    if not (others and finding.scan):
        return finding
    reason = f"it and {others[0]} would both be {finding.scan.stem}. Rename one."
    return Finding(finding.source, "refuse", reason)
