"""The page of a scan, in a browser."""

import base64
import io
import re
import shutil

import numpy as np
from PIL import Image

from bids_app.main import main
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.reports import pictures, slices
from tests.browser import opened
from tests.helpers import anat, contents, table, validator_errors


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))).astype(int)


def test_the_verdict_comes_first_and_the_numbers_are_the_tables(out):
    assert (out / "sub-left.html").stat().st_size < 2e6
    with opened(out / "sub-left.html") as page:
        assert page.inner_text("main").startswith("Quality check: passed")
        expected = table(anat(out, "left", "predictions.tsv"))
        shown = page.locator(".probability").all_inner_texts()
        assert shown == [f"{value:.2f}" for value in expected["probability"]]
        for text in ("AUC 0.78 (0.70–0.85)", "not a medical device", *expected["model_sha256"]):
            assert text in page.inner_text("main")
        assert page.locator("svg circle").count() == 6
        assert page.locator("h2:text('Cells of') ~ .scroll tbody").first.locator("tr").count() == 36
        assert 2 < len(re.findall(rb"/Type /Page\b", page.pdf())) < 12


def test_a_column_sorts_by_value_with_the_unknown_last(out):
    grades = table(anat(out, "left", "seg-braincolor_desc-oasis1grading_grades.tsv"))["grade"]
    with opened(out / "sub-left.html") as page:
        for known in (grades.sort_values(), grades.sort_values(ascending=False)):
            page.click("#structures button:text('Grade,')")
            cells = page.locator("#structures td:nth-child(6)").all_inner_texts()
            shown = [float(text.replace("−", "-").replace("n/a", "nan")) for text in cells]
            np.testing.assert_allclose(shown, known, atol=0.0051)


def test_a_failed_scans_page_says_why_and_has_no_probability(out):
    with opened(out / "sub-cut.html") as page:
        assert "truncated" in page.inner_text("#verdict.fail")
        assert page.locator(".probability").count() == 0


def test_left_is_drawn_on_the_left_and_ungraded_brain_is_grey():
    values = np.full(WORKING_GRID.shape, np.nan)
    values[:90, :, :90], values[91:, :, :90] = 1, -1  # the person's left has the lower x
    coronal = slices.Slice(slices.CORONAL, -22)
    picture = pictures.map_pictures(np.full(values.shape, 200), values, 1, [coronal])[0]
    left, right, above = pixels(picture.uri)[[110, 110, 60], [60, 120, 90]]
    assert (coronal.sides, left.argmax(), right.argmax()) == ("LR", 0, 2)
    assert np.ptp(above) < 4 < above.min()
    assert np.ptp(pictures.colours(np.linspace(-1, 1, 201)), axis=1).min() > 15  # never a grey


def test_nothing_is_drawn_where_a_face_would_be():
    everywhere = np.full(WORKING_GRID.shape, 250)
    face = np.zeros(WORKING_GRID.shape, bool)
    face[:, 126 + 38 :, : 72 - 38] = True  # in front of y = 38 and below z = -38
    face[:, 126 + 76 :, : 72 - 12] = True  # the brow and the bridge of the nose
    through_it = [slices.Slice(0, 0), slices.Slice(1, 46), slices.Slice(2, -44), slices.USUAL[2]]
    for picture in (
        *pictures.registration_pictures(everywhere, everywhere, through_it),
        *pictures.label_pictures(everywhere, 0 * everywhere, through_it),
        *pictures.map_pictures(everywhere, np.nan * everywhere, 1, through_it),
    ):
        hidden = picture.slice.of(face)
        drawn = pixels(picture.uri).max(-1) > 40
        drawn = drawn[:: len(drawn) // len(hidden), :: len(drawn) // len(hidden)]
        assert (drawn.any(), hidden.any(), drawn[hidden].any()) == (True, True, False)


def test_slices_move_to_what_is_covered():
    covered = np.zeros(WORKING_GRID.shape, bool)
    covered[20:60, 150:170, 100:130] = True
    for chosen in slices.showing(covered, np.ones_like(covered)):
        assert chosen.of(covered).any()


def test_the_methods_name_what_ran_and_nothing_else(out):
    (text,) = (path.read_text() for path in (out / "logs").glob("CITATION*"))
    assert all(cited in text for cited in ("Deep Grading", "sMRI-PatchNet", "deepbet", "AG05681"))
    assert "N4" not in text


def test_pages_can_be_written_again_and_the_group_needs_no_images(bids, copy, tmp_path):
    before = (copy / "sub-left.html").read_bytes()
    (copy / "sub-left.html").write_text("damaged")
    (tmp_path / "ages.tsv").write_text("participant_id\tage\nleft\t12\n")  # not what was used
    options = "--reports-only", "--nprocs", "1", "--labels", str(tmp_path / "ages.tsv")
    assert main([str(bids), str(copy), "participant", *options]) == 0
    assert (copy / "sub-left.html").read_bytes() == before
    tables = shutil.copytree(bids, tmp_path / "tables", ignore=shutil.ignore_patterns("sub-*"))
    assert main([str(tables), str(copy), "group"]) == 0
    first = contents(copy)
    assert main([str(tables), str(copy), "group", "--nprocs", "1"]) == 0
    assert contents(copy) == first
    assert validator_errors(copy) == []
    with opened(copy / "group/report.html") as page:
        page.locator("#scans a").first.click()
        assert page.inner_text("h1") == "sub-cut"
