"""What is to be done with a file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from braingrade.cohort.image_names import image_stem
from braingrade.cohort.scan import Scan
from braingrade.imaging.working_space import SPACE

SKIPPED_ENTITIES = {"ce": "contrast-enhanced", "chunk": "only a chunk of the head"}
CONTRAST_FIELDS = ("ContrastBolusIngredient", "ContrastBolusAgent")
NO_CONTRAST = {"", "none", "no", "n/a", "na", "unknown", "false", "0"}


@dataclass(frozen=True)
class Finding:
    source: str
    action: Literal["process", "skip", "refuse"]
    reason: str = ""
    scan: Scan | None = None


def finding_for(scan: Scan) -> Finding:
    """A well-named scan is processed, unless its name or sidecar says that it is unsuitable."""
    entities = scan.entities
    reasons = [reason for entity, reason in SKIPPED_ENTITIES.items() if entity in entities]
    if entities.get("part", "mag") != "mag":
        reasons.append("not a magnitude image")
    if entities.get("space", SPACE) != SPACE:
        reasons.append(f"in another space than {SPACE}")
    if agent := _contrast_agent(scan):
        reasons.append(f"contrast-enhanced: its sidecar names {agent}")
    source = scan.source
    return Finding(source, "skip", reasons[0]) if reasons else Finding(source, "process", "", scan)


def _contrast_agent(scan: Scan) -> str | None:
    own = scan.path.with_name(f"{image_stem(scan.path.name)}.json")
    fields = _sidecar(scan.dataset / "T1w.json") | _sidecar(own)
    agents = (str(fields.get(name)).strip() for name in CONTRAST_FIELDS)
    return next((agent for agent in agents if agent.lower() not in NO_CONTRAST), None)


def _sidecar(path: Path) -> dict[str, object]:
    """Nothing else is read from it, so one that is absent or broken does not stop the scan."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
