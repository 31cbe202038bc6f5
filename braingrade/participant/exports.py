"""The files in other templates and by other atlases that a job asks of a model."""

from dataclasses import dataclass
from pathlib import Path

from braingrade.methods.bundles import Bundle
from braingrade.methods.registry import METHODS
from braingrade.participant.job import Job
from braingrade.runtime.files import checksum_of, hash_of
from braingrade.spaces.catalogue import Atlas, Space, atlas_hash


@dataclass(frozen=True)
class Export:
    target: Space | Atlas
    path: Path
    input_hash: str


def wanted_exports(job: Job, bundle: Bundle, model_hash: str) -> list[Export]:
    name, files = bundle.manifest.name, job.files
    maps = [
        Export(
            space,
            files.statmap(name, space.entities),
            hash_of(model_hash, checksum_of(space.template)),
        )
        for space in job.options.found_spaces
    ]
    if METHODS[bundle.manifest.method].table != "grades":
        return maps
    return maps + [
        Export(atlas, files.grades(name, atlas.label), hash_of(model_hash, atlas_hash(atlas)))
        for atlas in job.options.found_atlases
    ]
