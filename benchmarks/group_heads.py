"""Real results for the checks of the group level."""

from pathlib import Path

import pandas as pd

from benchmarks.common import participant, people

COUNT = 20


def oldest_heads(data: Path, work: Path) -> tuple[pd.DataFrame, Path]:
    """IXI's oldest people, for whom both default models answer, and the folder of their results."""
    oldest = people(data / "ixi").nlargest(COUNT, "age")
    participant(data / "ixi", work / "ixi", "--participant-label", *oldest.index)
    return oldest, work / "ixi"
