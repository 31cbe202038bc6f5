import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("BRAINGRADE_DATA", Path(__file__).parents[2] / "shared/data"))


@pytest.fixture(scope="session")
def data():
    """The real scans. They are not part of the project; in CI they must be there."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real data in {DATA}")
    return DATA
