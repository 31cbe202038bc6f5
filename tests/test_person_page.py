"""The pages of people over time, and of their group, in a browser. The results are made up."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from braingrade.group.people.rescans import RESCAN_PERCENT
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norms import SMALL_MM3, Subject, load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER
from tests.browser import cells, fits_everywhere, opened, sheets, value
from tests.helpers import ROOT, table
from tests.made_up_results import Results
from tests.made_up_study import IN_HIPPOCAMPI, group

NAMES = ["fast", "usual", "ageless", "soon", "lost", "foreign", *map(str, range(6))]
PEOPLE = pd.DataFrame({
    "participant_id": [f"sub-{name}" for name in NAMES],
    "age": [np.nan if name == "ageless" else 70 for name in NAMES],
    "sex": "F",
    "diagnosis": ["AD", "CN"] * 6,
})  # fmt: skip


def healthy(age):
    expected = load_norms(BUNDLED_NORMS).expected(Subject(age, "F", 1.4e6))[0]
    return np.exp(expected[: len(LABELS)]) - SMALL_MM3


def rewrite(paths, **fields):
    for path in paths:
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two models, one a PatchNet, and scans that failed, have a warning or are excluded."""
    home, rng = tmp_path_factory.mktemp("people"), np.random.default_rng(0)
    results = Results(home / "out", PEOPLE)

    def add(name, month, yearly=1.0, **more):
        volumes = healthy(70 + month / 12) * np.where(IN_HIPPOCAMPI, yearly ** (month / 12), 1)
        models = [
            {"model": model, "model_sha256": model[0] * 64, "age": 70 + month / 12}
            | {"grades": rng.normal(0, 0.2, 133), "probability": rng.uniform(0.1, 0.9)}
            for model in ("deep", "cells")
        ]
        results.add(f"sub-{name}_ses-M{month:03d}", volumes.round(1), *models, **more)

    for name in NAMES:
        add(name, 0)
    add("fast", 12, 0.93, status="warn", reasons=["blur"])
    add("fast", 18, 0.5)  # excluded
    add("fast", 24, 0.5, recipe="ants")
    add("fast", 36, 0.93)
    for name in ("usual", "ageless", "foreign"):
        add(name, 36)
    add("soon", 1)
    add("lost", 12, status="fail", reasons=["motion"])
    rewrite(home.glob("out/*/*/anat/*cells_statmap.json"), Method="patchnet")
    ours = (path for path in home.glob("out/*/*/anat/*dseg.json") if "foreign" not in path.name)
    rewrite(ours, Segmenter=checksum_of(BUNDLED_SEGMENTER))
    rewrite(home.glob("out/*/*/anat/*morph.json"), BundledNorms=True)
    (home / "out/ratings.tsv").write_text("source\trating\nsub-fast_ses-M018_T1w.nii.gz\treject\n")
    assert group(home, PEOPLE, "--no-figures", "--covariates") == 0
    return home


def test_the_group_page_fits_and_leads_to_people_and_the_review(home):
    with opened(home / "out/group/report.html") as page:
        assert "1 with a warning, 1 failed; 1 of these excluded" in page.inner_text("#verdict")
        rows = cells(page, "#scans tbody tr")
        assert [row[:2] for row in rows[:2]] == [
            ["sub-lost_ses-M012", "✕ failed"],
            ["sub-fast_ses-M012", "⚠ warning"],
        ]
        assert ["sub-fast_ses-M018", "✓ passed, excluded"] in [row[:2] for row in rows]
        assert (rows[0][4], page.locator("svg[aria-label=ROC]").count()) == ("AD", 2)
        assert "sMRI-PatchNet" in page.inner_text("main")
        assert set(page.locator("#people a").all_inner_texts()) == {f"sub-{n}" for n in NAMES[:6]}
        fits_everywhere(page)
        assert 2 < sheets(page) < 16
        page.click("#people >> text=sub-fast")
        assert page.inner_text("h1") == "sub-fast over time"
        page.click("nav >> text=Review")
        page.wait_for_selector("article.current:has-text('sub-fast_ses-M000')")
        page.goto("about:blank")
        page.goto((home / "out/group/review.html").as_uri() + "#person=sub-usual_ses-M036")
        page.wait_for_url("**/people/sub-usual.html")


def test_change_is_set_against_ageing_and_the_noise_of_a_rescan(home):
    usual = healthy(73)[IN_HIPPOCAMPI].sum() / healthy(70)[IN_HIPPOCAMPI].sum()
    noise = RESCAN_PERCENT["hippocampus"] / stats.halfnorm.mean() * stats.t.ppf(0.975, 3)
    changes = table(home / "out/group/changes.tsv", ["participant_id", "measure"]).sort_index()
    yearly = changes.loc[("sub-fast", "hippocampal_mm3"), "percent_per_year"].item()
    with opened(home / "out/group/people/sub-fast.html") as page:
        hippocampus, *others = cells(page, "#trends tbody tr")
        expected = [100 * (usual * 0.93**3 - 1), 100 * (usual - 1), noise, yearly]
        np.testing.assert_allclose([*map(value, hippocampus[2:])], expected, atol=0.08)
        assert hippocampus[1] == "▼ Smaller than expected"
        assert {row[1] for row in others} == {"Within the noise"}
        assert "The hippocampus changed in the direction of atrophy" in page.inner_text("#verdict")
        assert "warns of sub-fast_ses-M012" in page.inner_text("#cautions")
        assert page.locator("svg[aria-label=Hippocampus] circle").count() == 3
        assert "M018 is not compared: it was rejected" in page.inner_text("#visits")
        assert "M024 is not compared: it has another --preproc" in page.inner_text("#visits")
        assert (
            page.locator("#visits a").first.get_attribute("href") == "../../sub-fast_ses-M000.html"
        )
        fits_everywhere(page)
        assert sheets(page) <= 2
        for name, words in {
            "usual": "No structure below differs from the expected change",
            "ageless": "n/a as the expected change: no age was given",
            "soon": "n/a as a change a year: the scans are under 3 months apart",
            "lost": "M012 is not compared: it failed its quality check",
            "foreign": "So no change is judged",
        }.items():
            page.goto((home / f"out/group/people/sub-{name}.html").as_uri())
            assert words in page.inner_text("main")


def test_each_analysis_has_its_own_pages_and_none_stays_stale(home):
    for selection, names in ((["fast", "usual"], ["fast", "usual"]), (["usual", "0"], ["usual"])):
        options = "--no-figures", "--analysis", "few", "--participant-label", *selection
        assert group(home, PEOPLE, *options) == 0
        pages = sorted(home.glob("out/group/few/people/*"))
        assert [path.stem for path in pages] == [f"sub-{name}" for name in names]
    assert 'href="../../../sub-usual_ses-M000.html"' in pages[0].read_text()
    assert len([*home.glob("out/group/people/*")]) == 6


def test_the_noise_is_that_on_the_segmenters_card():
    card = (ROOT / "braingrade/bundled/segmenter/README.md").read_text()
    row = re.search(r"\| Three real rescans, mean \(largest\)(.*)", card)[1]
    assert [*map(float, re.findall(r"([\d.]+) \(", row))] == [*RESCAN_PERCENT.values()]
