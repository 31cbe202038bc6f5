"""Which results in an output folder are those of a dataset. Its Name alone does not tell."""

from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.dataset import dataset_name
from braingrade.group.results import ScanResult
from braingrade.participant.source import Change, source_change
from braingrade.runtime.errors import NothingSelectedError, UnusableScanError


def of_dataset(
    results: list[ScanResult], phenotypes: Phenotypes, notes: list[str]
) -> list[ScanResult]:
    """Those whose image the dataset holds; failing the image, those of its Name and people."""
    same = [_has_same_image(result) for result in results]
    present = [result for result, found in zip(results, same, strict=True) if found]
    absent = [result for result, found in zip(results, same, strict=True) if found is None]
    if replaced := [r.scan.stem for r, found in zip(results, same, strict=True) if found is False]:
        notes.append(
            f"{len(replaced)} scans, such as {replaced[0]}, have results of another image than the "
            "dataset has under that name, and are left out."
        )
    name = dataset_name(phenotypes.root)
    if present:
        names = {name, None, *map(_origin, present)}
        own = [r for r in absent if _origin(r) in names and _has_person(phenotypes, r)]
    elif name and name in map(_origin, absent):
        own = [result for result in absent if _origin(result) in (name, "", None)]
    else:  # a renamed dataset, or tables that were put together for this
        own = absent
        if name and (origins := _origins(absent)):
            notes.append(f"The results come from {origins}, and the tables from {name!r}.")
    kept = {result.scan.stem for result in present + own}
    if others := [result for result in absent if result.scan.stem not in kept]:
        origins = _origins(others) or "elsewhere"
        notes.append(
            f"{len(others)} scans come from {origins}, and are left out: the dataset does not have "
            f"them. One is {others[0].scan.stem}."
        )
    if not kept:
        raise NothingSelectedError(f"No result is of {phenotypes.root}. {notes[-1]}")
    return [result for result in results if result.scan.stem in kept]


def _has_same_image(result: ScanResult) -> bool | None:
    """None if the dataset has no such file, or one that cannot be read."""
    if not result.scan.path.exists():
        return None
    if result.preprocessing is None:
        return None if result.qc.passed else True
    try:
        return source_change(result.scan, result.preprocessing) != Change.IMAGE
    except UnusableScanError:
        return None


def _has_person(phenotypes: Phenotypes, result: ScanResult) -> bool:
    folder = phenotypes.root / f"sub-{result.scan.participant}"
    has_file = result.scan.path.is_symlink() or result.scan.path.exists()
    return has_file or folder.is_dir() or phenotypes.lists(result.scan)


def _origin(result: ScanResult) -> str | None:
    return result.preprocessing.source_dataset if result.preprocessing else None


def _origins(results: list[ScanResult]) -> str:
    return ", ".join(map(repr, sorted(set(filter(None, map(_origin, results))))))
