"""The page of a scan, in a browser."""

import base64
import io
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from bids_app.main import main
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import Estimate, QualityRecord
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.imaging.verdict import judge
from braingrade.participant.page import scan_page
from braingrade.participant.page.answers import Answer, consensus
from braingrade.participant.page.quality import Quality
from braingrade.participant.page.volumes import Finding
from braingrade.reports import pictures, slices, viewer
from braingrade.reports.numbers import number
from braingrade.reports.structures import KEY_STRUCTURES
from braingrade.segmentation.limits import ALL_LIMITS
from braingrade.segmentation.shipped import BUNDLED_NORMS
from tests.browser import DESK, PHONE, cells, fits_everywhere, opened, sheets, value
from tests.helpers import MNI, anat, contents, table, validator_errors, voxels

CANVAS = "document.querySelector('canvas').toDataURL()"


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))).astype(int)


def test_the_summary_is_the_first_screen_and_its_numbers_are_the_tables(out):
    assert (out / "sub-left.html").stat().st_size < 3e6
    expected = table(anat(out, "left", "predictions.tsv"))
    volumes = table(anat(out, "left", "seg-braincolor_morph.tsv"), "index")
    with opened(out / "sub-left.html") as page:
        assert page.inner_text("main").startswith("Quality check: ✓ passed")
        summary = page.locator("#summary").bounding_box()
        assert summary["y"] + summary["height"] < DESK["height"]
        shown = page.locator(".probability").all_inner_texts()
        np.testing.assert_allclose([*map(value, shown)], expected["probability"], atol=0.01)
        assert "Alzheimer's disease" in page.inner_text("#findings")
        assert len(re.findall(r"\d+% of [a-z ]+ were wrong", page.inner_text("#answers"))) == 3
        assert "AUC" not in page.inner_text("#summary")
        rows = cells(page, "#key-volumes tbody tr")
        for row, labels in zip(
            rows, [(48, 47), (32, 31), (117, 116), (50, 49), (52, 51)], strict=True
        ):
            for text, label in zip(row[1:3], labels, strict=True):
                ml, centile = re.search(r"([\d.]+) ml, centile [<>]?([\d.]+)", text).groups()
                own = volumes.loc[label]
                assert float(ml) == pytest.approx(own["volume_mm3"] / 1000, abs=0.051)
                assert float(centile) == pytest.approx(own["volume_centile"], abs=1)
                assert ("Usual" in text) == (5 <= own["volume_centile"] <= 95)
        for text in ("not a medical device", *expected["model_sha256"]):
            assert text in page.inner_text("main")
        assert page.locator("#details svg circle").count() == 6
        assert page.locator(".cells tbody tr").count() == 36
        for link in page.locator("#sections a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        grades = table(anat(out, "left", "seg-braincolor_desc-oasis1grading_grades.tsv"))["grade"]
        for known in (grades.sort_values(), grades.sort_values(ascending=False)):
            page.click("#structures button:text('Grade,')")
            column = page.locator("#structures td:nth-child(7)").all_inner_texts()
            np.testing.assert_allclose([*map(value, column)], known, atol=0.0051)


def test_the_page_fits_a_phone_and_its_summary_prints_on_one_sheet(out):
    with opened(out / "sub-left.html") as page:
        fits_everywhere(page)
        page.set_viewport_size(PHONE)
        widths = page.locator(".slices img").evaluate_all("all => all.map(each => each.width)")
        assert min(widths) > PHONE["width"] / 3
        scale = page.locator("#details .scale").first
        low, high = (scale.locator("span").nth(n).bounding_box() for n in (0, 2))
        assert (low["y"], low["x"] < high["x"]) == (high["y"], True)
        assert 4 < sheets(page) < 14
        page.emulate_media(media="print")
        repeated = "heading => getComputedStyle(heading, '::before').content"
        assert page.locator("#structures th").first.evaluate(repeated) == '"Structure"'
        page.emulate_media(media="null")
        page.evaluate("window.print = () => {}; 0")
        page.click("#print-summary")
        assert sheets(page) == 1


def test_the_viewer_steps_through_this_brain_and_its_overlay_switches_off(out):
    labels = voxels(anat(out, "left", f"{MNI}_seg-braincolor_dseg.nii.gz"))
    anatomy = voxels(anat(out, "left", f"{MNI}_desc-preproc_T1w.nii.gz"))
    with opened(out / "sub-left.html") as page:
        page.locator("#close-ups button").nth(2).click()
        page.wait_for_selector("#viewer[open]")
        y = value(page.inner_text("[name=where]").removeprefix("y = "))
        page.keyboard.press("ArrowRight")
        assert value(page.inner_text("[name=where]").removeprefix("y = ")) == y + 1
        # The view is 120 by 84 mm, around x = 0 and z = -18. The grid starts at -90, -126, -72.
        shown = np.s_[30:150, int(y) + 1 + 126, 12:96]
        row, column = np.median(np.argwhere(labels[shown].T[::-1] == 48), axis=0) + 0.5
        box = page.locator("canvas").bounding_box()
        page.mouse.move(box["x"] + box["width"] * column / 120, box["y"] + box["height"] * row / 84)
        assert page.inner_text("[name=structure]").startswith("Left Hippocampus, centile")
        assert np.ptp(pixels(page.evaluate(CANVAS))[..., :3], axis=-1).max() > 100
        page.keyboard.press("o")
        grey = pixels(page.evaluate(CANVAS))[4::8, 4::8, :3]
        assert np.ptp(grey, axis=-1).max() == 0
        inside = labels[shown].T[::-1] > 0
        assert np.corrcoef(grey[inside, 0], anatomy[shown].T[::-1][inside])[0, 1] > 0.97


def test_a_failed_scan_and_one_without_an_age_say_why(out):
    with opened(out / "sub-cut.html") as page:
        assert "truncated" in page.inner_text("#verdict.fail")
        assert (page.locator(".probability").count(), sheets(page)) == (0, 2)
        page.goto((out / "sub-healthy.html").as_uri())
        assert "healthy people's: no age was given" in page.inner_text("#findings")
        assert "n/a as z and centile: no age was given" in page.inner_text("#details")
        assert "centile" not in page.inner_text("#key-volumes")
        fits_everywhere(page)


def test_a_page_that_would_be_too_large_gets_a_coarser_viewer(bids, out, monkeypatch):
    limit = (out / "sub-left.html").stat().st_size - 200_000
    monkeypatch.setattr(scan_page, "MAX_PAGE_BYTES", limit)
    scan = Scan(anat(bids, "left"), 70, "F")
    page = scan_page.ScanPage(scan, ScanFiles.of(out, scan), BUNDLED_NORMS).html("")
    assert (len(page) < limit, b'<dialog id="viewer"' in page) == (True, True)


def test_warnings_are_kept_apart_from_failures(tmp_path):
    verdict = judge({"LargestVoxelMm": 2, "RelativeNoise": 0.3, "Stretch": 1.1}, ALL_LIMITS)
    unjudged = {"MissingBrain": 0.59}  # as in a slab of an earlier release
    unmarked = verdict.failures + verdict.warnings
    for reasons in (verdict.reasons, unmarked):
        record = QualityRecord("fail", reasons, "a.nii", verdict.measures | unjudged)
        quality = Quality(ScanFiles(tmp_path, tmp_path, "sub-a"), record)
        assert (quality.failures, quality.warnings) == (verdict.failures, verdict.warnings)
        assert [(m.name, m.status, m.warns) for m in quality.measures] == [
            ("RelativeNoise", "fail", "above 0.1"),
            ("LargestVoxelMm", "warn", "above 1.6"),
            ("Stretch", "pass", ""),
            ("MissingBrain", "", ""),
        ]


def answer(name, probability, classes=("CN", "AD"), prevalence=0.5):
    tested = {"sensitivity": Estimate(0.6, None, None), "specificity": Estimate(0.9, None, None)}
    stored = SimpleNamespace(
        classes=classes, prevalence=prevalence, model=SimpleNamespace(tested=tested)
    )
    return Answer(None, {"model": name, "probability": probability}, stored, [])


@pytest.mark.parametrize(
    ("probabilities", "words"),
    [
        ([0.07], "The model a favours normal cognition over Alzheimer's disease."),
        ([0.49], "The model a is borderline"),
        ([0.9, 0.7, np.nan], "The models a and b favour Alzheimer's disease over normal"),
        ([0.9, 0.2], "disagree about Alzheimer's disease: a favours Alzheimer's disease; b fav"),
        ([0.1, 0.503], "The evidence about Alzheimer's disease is uncertain"),
    ],
)
def test_borderline_results_and_disagreement_are_said(probabilities, words):
    [sentence] = consensus([*map(answer, "abc", probabilities)])
    assert words in sentence


def test_how_often_a_call_is_wrong_follows_from_its_test():
    """Of 100 patients and 100 controls, 60 and 10 are called patients."""
    assert answer("a", 0.8).wrong_share == pytest.approx(10 / 70)
    assert answer("a", 0.2).wrong_share == pytest.approx(40 / 130)
    assert answer("a", 0.2, prevalence=0.1).wrong_share is None
    assert "favours class “1” over class “0”" in consensus([answer("a", 0.8, ("0", "1"))])[0]


@pytest.mark.parametrize(
    ("structure", "centile", "expected"),
    [
        (0, 0.47, ("very small", "<1", True)),
        (0, 4.7, ("small", "4.7", True)),
        (0, 5.2, ("usual, but low", "5", False)),
        (0, 97, ("large", "97", False)),
        (4, 99.2, ("very large", "99.2", True)),
    ],
)
def test_words_agree_with_the_centile_beside_them(structure, centile, expected):
    found = Finding(KEY_STRUCTURES[structure], "left", 3000, 0, centile)
    assert (found.words, found.centile_words, found.suggests_atrophy) == expected
    assert number(-0.001, "+.1f") == "0.0"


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
    face[:, 126 + 77 :, : 72 - 12] = True  # the brow and the bridge of the nose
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
    packed = viewer.Viewer(everywhere, 0 * everywhere).packed({}, {}, 85)
    width, depth, height = packed["shape"]
    tiles = pixels(packed["anatomy"]).reshape(viewer.TILES, height, viewer.TILES, width)
    drawn = tiles.swapaxes(0, 1).reshape(height, depth, width).T > 40
    assert (drawn.any(), drawn[face[viewer.BOX]].any()) == (True, False)


def test_slices_move_to_what_is_covered():
    covered = np.zeros(WORKING_GRID.shape, bool)
    covered[20:60, 150:170, 100:130] = True
    for chosen in slices.showing(covered, np.ones_like(covered)):
        assert chosen.of(covered).any()


def test_the_methods_name_what_ran_and_nothing_else(out):
    texts = [path.read_text() for path in (out / "logs").glob("CITATION*")]
    assert len(texts) == 2  # without an age, other classifiers answer, with their own figures
    for text in texts:
        assert all(each in text for each in ("Deep Grading", "sMRI-PatchNet", "deepbet", "AG05681"))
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
        page.click("text=Review")
        page.wait_for_selector("article.current:has-text('sub-cut')")
        order = page.locator("article a").all_inner_texts()
        assert page.locator("article img").count() == len(order) - 1
        fits_everywhere(page)
        page.goto((copy / "sub-cut.html").as_uri())
        page.click("text=Next scan")
        page.wait_for_url(f"**/{order[1]}.html")
        page.click("nav >> text='Group'")
        assert page.inner_text("h1") == "Group report"
