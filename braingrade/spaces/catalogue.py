"""Find templates and atlases in TEMPLATEFLOW_HOME. Nothing is ever downloaded."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_dir

from braingrade.derivatives.names import LABEL_SET
from braingrade.imaging.working_space import SPACE
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import checksum_of, hash_of

ALWAYS_WRITTEN = {SPACE, "T1w", "anat"}
USUAL_TEMPLATE = "MNI152NLin2009cAsym"
QUERY_NAMES = {"res": "resolution", "seg": "segmentation"}
IMAGES = [".nii.gz", ".nii"]
_LABEL = "[a-zA-Z0-9]+"


@dataclass(frozen=True)
class Space:
    entities: str  # BIDS entities, as they appear in output file names
    template: Path  # its T1-weighted image, on whose grid the outputs lie


@dataclass(frozen=True)
class Atlas:
    label: str
    image: Path
    names: Path | None
    template: Path


def find_space(text: str) -> Space:
    """Find a template such as ``MNI152NLin6Asym``, with optional ``:res-2`` or ``:cohort-1``."""
    name, wanted = _parse(text, "--output-spaces", ("cohort", "res"))
    entities = "_".join([f"space-{name}", *(f"{key}-{value}" for key, value in wanted.items())])
    return Space(entities, _template(name, wanted))


def find_atlas(text: str) -> Atlas:
    """Find an atlas such as ``Schaefer2018:desc-100Parcels7Networks``; ``:tpl-`` is optional."""
    name, wanted = _parse(text, "--atlas", ("tpl", "cohort", "res", "seg", "scale", "desc"))
    template, query = wanted.pop("tpl", None), {"atlas": name} | wanted
    found = _listed(template, query, "dseg", IMAGES)
    if not found:
        raise _missing(f"The atlas {text}", template or USUAL_TEMPLATE, query, "dseg")
    found.sort(key=lambda path: (not _filled(path), _entities(path)["tpl"] != USUAL_TEMPLATE))
    template = _entities(found[0])["tpl"]
    image = _finest([path for path in found if _entities(path)["tpl"] == template], text, "dseg")
    own = _entities(image)
    names = _names_table(name, own)
    label = "".join(own.get(key, "") for key in ("atlas", "seg", "scale", "desc"))
    if label.lower() == LABEL_SET:
        raise SettingsError(f"The atlas {text} has the name of braingrade's own labels.")
    cohort = {key: value for key, value in own.items() if key == "cohort"}
    return Atlas(label, image, names and _fetched(names, "dseg"), _template(template, cohort))


def _names_table(atlas: str, own: Mapping[str, str]) -> Path | None:
    """TemplateFlow may hold an atlas under several MNI templates, and its names under only one."""
    ranks = {}
    for path in _listed(None, {"atlas": atlas}, "dseg", [".tsv"]):
        entities = _entities(path)
        template = entities.pop("tpl")
        # Other kinds of template, such as surfaces, may number the parcels differently.
        is_kin = template.startswith("MNI") and own["tpl"].startswith("MNI")
        if (template == own["tpl"] or is_kin) and entities.items() <= own.items():
            ranks[path] = (template == own["tpl"], len(entities))
    return max(ranks, key=ranks.__getitem__, default=None)


def _parse(text: str, option: str, keys: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    if not re.fullmatch(rf"{_LABEL}(:({'|'.join(keys)})-{_LABEL})*", text):
        raise SettingsError(
            f"{option} {text} must be a TemplateFlow name, followed by any of "
            f"{', '.join(f':{key}-' for key in keys)}, each with a label."
        )
    name, *parts = text.split(":")
    given = dict(part.split("-") for part in parts)
    if not given.get("res", "1").isdecimal():
        raise SettingsError(f"{option} {text}: res must be one of TemplateFlow's numbers.")
    return name, {key: given[key] for key in keys if key in given}


def _template(name: str, wanted: Mapping[str, str]) -> Path:
    found = _listed(name, wanted, "T1w", IMAGES)
    whole = [path for path in found if _entities(path).keys() <= {"tpl", "cohort", "res"}]
    if not whole:
        raise _missing(f"The T1w image of {name}", name, wanted, "T1w")
    return _finest(whole, name, "T1w")


def _finest(paths: list[Path], asked: str, suffix: str) -> Path:
    """Choose among an image's resolutions: the first by name that has been fetched."""
    kinds = {_variant(path) for path in paths}
    if len(kinds) > 1 and "" not in kinds:
        raise SettingsError(f"{asked} is ambiguous. Add one of {', '.join(sorted(kinds))}.")
    best = min(paths, key=lambda path: (_variant(path), not _filled(path), path.name))
    return _fetched(best, suffix)


def _variant(path: Path) -> str:
    told_apart = _entities(path).items()
    return "".join(f":{k}-{v}" for k, v in told_apart if k not in ("tpl", "atlas", "res"))


def _fetched(path: Path, suffix: str) -> Path:
    entities = _entities(path)
    if not _filled(path):
        raise _missing(str(path), entities.pop("tpl"), entities, suffix)
    return path


def _filled(path: Path) -> bool:
    """TemplateFlow's images are empty until they are fetched."""
    return path.exists() and path.stat().st_size > 0


def _listed(
    template: str | None, wanted: Mapping[str, str], suffix: str, extensions: list[str]
) -> list[Path]:
    if not any(_home().glob("tpl-*")):  # importing TemplateFlow would write 2,500 files
        return []
    from templateflow.api import ls

    query = {QUERY_NAMES.get(k, k): int(v) if k == "res" else v for k, v in wanted.items()}
    return sorted(ls(template, suffix=suffix, extension=extensions, **query))


def _entities(path: Path) -> dict[str, str]:
    return dict(re.findall(rf"([a-z]+)-({_LABEL})_", path.name))


def _home() -> Path:
    return Path(os.environ.get("TEMPLATEFLOW_HOME", user_cache_dir("templateflow")))


def _missing(what: str, template: str, entities: Mapping[str, str], suffix: str) -> SettingsError:
    options = "".join(f" --{QUERY_NAMES.get(key, key)} {value}" for key, value in entities.items())
    return SettingsError(
        f"{what} is missing or empty in TEMPLATEFLOW_HOME ({_home()}). If the name is right, "
        f"fetch it on a machine with a network: templateflow get {template}{options} "
        f"--suffix {suffix}"
    )


def atlas_hash(atlas: Atlas) -> str:
    return hash_of([checksum_of(p) for p in (atlas.image, atlas.names, atlas.template) if p])
