"""Where the results and the dataset do not match. None of it may pass unnoticed."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from braingrade.group.result_sets import ResultSet
from braingrade.group.results import ScanResult


def describe_gaps(results: Sequence[ScanResult], result_sets: Sequence[ResultSet]) -> Iterator[str]:
    if problems := [result.scan.age_problem for result in results if result.scan.age_problem]:
        yield f"{len(problems)} scans have an age that cannot be read, as in {problems[0]}"
    if changed := [result.scan.stem for result in results if result.age_changed]:
        yield (
            f"{len(changed)} scans, such as {changed[0]}, were graded with another age than the "
            "tables give, so their probabilities are left out. Run the participant level again."
        )
    if changed := [result.scan.stem for result in results if result.z_outdated]:
        yield (
            f"{len(changed)} scans, such as {changed[0]}, were compared with norms for another age "
            "or sex than the tables give, so their z-scores are left out, as are the results of "
            "models that read them. Run the participant level again."
        )
    outdated = Counter(
        m.row["model"] for r in results for m in r.models if m.stored and m.row["outdated"]
    )
    for name, count in outdated.items():
        yield f"{name}: {count} results are outdated, and used as they are. See predictions.tsv."
    usable = sum(result.usable for result in results)
    graded = Counter(each.version.name for each in result_sets for _ in each.models)
    if usable and not graded:
        yield "No scan has a model's result, so only volumes are analysed."
    for name, count in graded.items():
        if count < usable:
            yield f"{name}: {usable - count} of the {usable} usable scans have no result to use."
    sized = [r.icv_is_estimated for r in results if r.usable and math.isfinite(r.icv_mm3)]
    if 0 < sum(sized) < len(sized):
        yield (
            f"Head size is estimated for {sum(sized)} cut or stripped scans, and measured for "
            f"{len(sized) - sum(sized)}. The two may differ, as may what is relative to them. To "
            "adjust for it, add icv_estimated to --covariates."
        )


def said_once(notes: Sequence[str], names: Collection[str]) -> list[str]:
    """Notes that differ only in the model's name before them become one."""
    about: dict[str, list[str]] = {}
    for note in notes:
        name, _, text = note.partition(": ")
        about.setdefault(text if name in names else note, []).extend(
            [name] if name in names else []
        )
    return [f"{', '.join(own)}: {text}" if own else text for text, own in about.items()]
