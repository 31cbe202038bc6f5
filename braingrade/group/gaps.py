"""Where the results and the dataset do not match. None of it may pass unnoticed."""

from collections import Counter
from collections.abc import Iterator, Sequence

from braingrade.group.result_sets import ResultSet
from braingrade.group.results import ScanResult


def of_dataset(results: list[ScanResult], name: str, notes: list[str]) -> list[ScanResult]:
    """Without the results of other datasets in the folder, to whom these tables do not apply."""
    origins = {result.dataset for result in results if result.dataset}
    if not (name and (others := ", ".join(map(repr, sorted(origins - {name}))))):
        return results
    if name not in origins:  # a renamed dataset, or tables that were put together for this
        notes.append(f"The results come from {others}, and the tables from {name!r}.")
        return results
    own = [result for result in results if result.dataset in (name, "", None)]
    notes.append(f"{len(results) - len(own)} scans come from {others}, and are left out.")
    return own


def describe_gaps(results: Sequence[ScanResult], result_sets: Sequence[ResultSet]) -> Iterator[str]:
    if problems := [result.scan.age_problem for result in results if result.scan.age_problem]:
        yield f"{len(problems)} scans have an age that cannot be read, as in {problems[0]}"
    if changed := [result.scan.stem for result in results if result.age_changed]:
        yield (
            f"{len(changed)} scans, such as {changed[0]}, were graded with another age than the "
            "tables give, so their probabilities are left out. Run the participant level again."
        )
    usable = sum(result.usable for result in results)
    graded = Counter(each.version.name for each in result_sets for _ in each.models)
    if usable and not graded:
        yield "No scan has a model's result, so only volumes are analysed."
    for name, count in graded.items():
        if count < usable:
            yield f"{name}: {usable - count} of the {usable} usable scans have no result."
