"""Reviewing a cohort in a browser. The results are made up."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from braingrade.group.page.review_page import write_review
from tests.browser import fits_everywhere, opened, sheets
from tests.helpers import anat, table
from tests.made_up_results import Results
from tests.made_up_study import group

PEOPLE = pd.DataFrame({"participant_id": [f"sub-{label}" for label in "abcde"], "age": 70})
# In place of the folder that a user would pick, whose dialog a test cannot operate.
FOLDER = """
const absent = () => Promise.reject(new DOMException("", "NotFoundError"));
const handle = (read) => ({
  getFile: async () => new Blob([read()]),
  createWritable: async () => ({ write: (text) => (window.stored = text), close() {} }),
});
window.showDirectoryPicker = async () => ({
  name: "out",
  getDirectoryHandle: async () => ({
    getFileHandle: async () => handle(() => document.body.innerHTML),
  }),
  getFileHandle: async (_, options) => (window.stored || options ? handle(() => stored) : absent()),
});
"""


def source(label):
    return f"sub-{label}/anat/sub-{label}_T1w.nii.gz"


@pytest.fixture
def home(tmp_path):
    """From the worst: e failed, d has a warning, and then c, b and a by their scores."""
    results, volumes = Results(tmp_path / "out", PEOPLE), np.full(133, 3000.0)
    for label, score in zip("abc", (90, 80, 20), strict=True):
        results.add(f"sub-{label}", volumes, measures={"QualityScore": score})
    results.add("sub-d", volumes, status="warn", reasons=["</script><b>blur"])
    results.add("sub-e", volumes, status="fail", reasons=["motion"])
    return tmp_path


def reviewed(home, *options, script=None):
    assert group(home, PEOPLE, "--no-figures", *options) == 0
    return opened(home / "out/group/review.html", script)


def ratings(page):
    return page.locator("article").evaluate_all("all => all.map(row => row.dataset.rating)")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    shutil.copy(started.value.path(), path)
    return table(path, "source")


def test_keys_rate_scans_a_reload_loses_nothing_and_the_group_obeys(home):
    with reviewed(home, "--exclude", "sub-a") as page:
        assert page.locator("article a").all_inner_texts() == [f"sub-{each}" for each in "edcba"]
        assert page.locator(".reasons").nth(1).inner_text() == "</script><b>blur"
        press(page, "r a c")
        page.keyboard.type('=far "dark" ear')
        press(page, "Enter r a u")
        page.reload()
        assert ratings(page) == ["reject", "accept", "reject", "", "reject"]
        assert "sub-b" in page.inner_text("article.current")
        fits_everywhere(page)
        assert sheets(page) == 1
        saved = download(page, home / "out/ratings.tsv")
        assert saved.loc[source("c")].tolist() == ["reject", '\'=far "dark" ear']
        assert saved.loc[source("a")].tolist() == ["reject", "given to --exclude"]
        assert group(home, PEOPLE, "--no-figures") == 0
        page.reload()
        assert "4 of 5 rated, 3 rejected. No change waits" in page.inner_text("#progress")
    qc = table(home / "out/group/qc.tsv", "participant_id")
    assert list(qc.index[qc["excluded"]]) == ["sub-e", "sub-c", "sub-a"]


def test_saving_into_the_folder_keeps_what_a_colleague_wrote(home):
    theirs = f"source\trater\trating\n{source('d')}\tKim\treject\nsub-z_T1w.nii\tKim\treject\n"
    with reviewed(home, script=FOLDER) as page:
        press(page, "r a")
        page.evaluate("text => { window.stored = text }", theirs)
        page.click("#save")
        page.wait_for_selector(".conflict:visible")
        rows = [line.split("\t")[:3] for line in page.evaluate("stored").splitlines()[1:]]
        assert rows == [
            [source("d"), "Kim", "reject"],
            ["sub-z_T1w.nii", "Kim", "reject"],
            [source("e"), "n/a", "reject"],
        ]
        page.click("text='Keep mine' >> visible=true")
        page.wait_for_selector("#progress:has-text('No change waits')")
        assert f"{source('d')}\tKim\taccept" in page.evaluate("stored")
        page.reload()
        assert ratings(page)[:3] == ["reject", "accept", ""]


def test_two_thousand_scans_draw_one_page_at_a_time(tmp_path):
    for number in range(2000):
        path = anat(tmp_path, f"{number:04d}", "qc.json")
        path.parent.mkdir(parents=True)
        record = {"Status": "pass", "Reasons": [], "Source": source(f"{number:04d}")}
        path.write_text(json.dumps(record | {"QualityScore": 100 - number / 20}))
    write_review(tmp_path)
    assert (tmp_path / "group/review.html").stat().st_size < 1e6
    with opened(tmp_path / "group/review.html") as page:
        press(page, "a " * 26)
        assert page.inner_text("#range") == "26 to 50 of 2000"
        page.reload()
        assert page.inner_text("article.current a") == "sub-1973"
        assert page.locator("article").count() == 25
        assert len(download(page, tmp_path / "ratings.tsv")) == 26


def test_a_full_page_shows_the_thumbnails_from_the_scans_folders(copy, monkeypatch):
    monkeypatch.setattr("braingrade.group.page.review_page.MAX_PAGE_BYTES", 0)
    anat(copy, "healthy", "desc-review_thumbnail.jpg").write_bytes(b"damaged")
    write_review(copy)
    with opened(copy / "group/review.html") as page:
        page.locator("article").last.scroll_into_view_if_needed()
        loaded = "all => Promise.all(all.map(async i => (await i.decode(), i.naturalHeight)))"
        assert page.locator("img[src^='../sub-']").evaluate_all(loaded) == [200, 200]
        assert "No picture" in page.inner_text("article:has-text('sub-healthy')")
