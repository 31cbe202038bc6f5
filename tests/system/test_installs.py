"""A wheel and a git URL, each in a clean environment outside the checkout."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import ALL_MODELS, anat, table

pytestmark = pytest.mark.system
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_runs_the_main_job(data, tmp_path, monkeypatch, kind):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run = partial(subprocess.run, cwd=tmp_path, check=True)
    run([sys.executable, "-m", "venv", "env"])
    pip, package = tmp_path / "env/bin/pip", f"git+{ROOT.as_uri()}"
    if kind == "wheel":
        run(["git", "clone", "--quiet", ROOT, "clone"])
        run([pip, "wheel", "--quiet", "--no-deps", "./clone"])
        (package,) = tmp_path.glob("braingrade-*.whl")
    run([pip, "install", "--quiet", "--constraint", ROOT / "constraints.txt", package])
    line = [tmp_path / "env/bin/braingrade", data / "scans", "out"]
    run([*line, "participant", *ALL_MODELS, "--participant-label", "OAS10019"])
    run([*line, "group"])
    rows = table(anat(tmp_path / "out", "OAS10019", "predictions.tsv"))
    assert (len(rows), rows["probability"].between(0, 1).all()) == (3, True)
    assert "sub-OAS10019.html" in (tmp_path / "out/group/report.html").read_text()
