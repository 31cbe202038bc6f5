"""Numbers that probably stand for a missing value, as -4 does in ADNI and 88 in NACC."""

from collections.abc import Iterator

import pandas as pd

CODES = [*range(-9, 0), -88, -99, -999, -9999, 77, 88, *range(95, 100), 777, 888, 999, 8888, 9999]


def describe_missing_codes(table: pd.DataFrame) -> Iterator[str]:
    """They are named but still used, since only the analyst can know."""
    for name, values in table.select_dtypes("number").items():
        is_code = values.isin(CODES)
        rest = values[~is_code]
        is_apart = (values > 2 * rest.max()) | ((values < 0) & (rest.min() >= 0))
        if len(suspects := values[is_code & is_apart]):
            codes = " or ".join(f"{code:g}" for code in sorted(set(suspects)))
            yield (
                f"{len(suspects)} scans have {codes} as their {name}, while the others lie between "
                f"{rest.min():g} and {rest.max():g}. It is used as a number. If it stands for a "
                "missing value, write n/a instead."
            )
