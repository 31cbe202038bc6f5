"""The page and the methods text of a training, from made-up probabilities."""

from types import SimpleNamespace

import msgspec
import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from braingrade.cohort.sample import Sample
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.training.config import TrainingConfig
from braingrade.training.evaluation_tables import all_metrics
from braingrade.training.page.evaluation import Evaluation
from braingrade.training.page.evaluation_page import write_page
from braingrade.training.page.methods import training_methods
from tests.browser import cells, fits_everywhere, opened, sheets
from tests.made_up_results import PREPROCESSING

CLASSES = ("0", "<i>1")


def test_a_labs_own_training_is_told_with_its_cohort_folds_and_figures(tmp_path):
    is_patient, rng = np.arange(40) >= 24, np.random.default_rng(0)
    sample = Sample(np.arange(40), is_patient, np.linspace(61, 84, 40))
    own = expit(2 * is_patient - 1 + rng.normal(0, 1, 40))
    probabilities = {"model": own, "age alone": expit(sample.age - 75)}
    stored = PREPROCESSING | {"SourceDataset": "", "BraingradeVersion": "0.3.0"}
    study = SimpleNamespace(
        sample=sample,
        scans=[SimpleNamespace(scan=SimpleNamespace(sex="F"), site=None)] * 40,
        config=TrainingConfig(),
        preprocessing=lambda _: msgspec.convert(stored, PreprocessingRecord),
    )
    manifest = SimpleNamespace(
        name="lab", method="grading", classes=CLASSES, segmenter_sha256="s", settings={}
    )
    found = Evaluation(study, CLASSES, probabilities, all_metrics(probabilities, sample))
    methods = training_methods(manifest, found, 4, None)
    write_page(tmp_path, manifest, found, methods, ["Age tells them apart."], is_test=False)
    auc = f"{roc_auc_score(is_patient, own):.2f}"
    with opened(tmp_path / "report.html") as page:
        verdict, text = page.inner_text("#verdict"), page.inner_text("#methods-text")
        assert f"It tells class “<i>1” from class “0” with an AUC of {auc}" in verdict
        assert "do not show that it beats age alone" in verdict
        wrong = [(own[:24] > 0.5).sum(), (own[24:] <= 0.5).sum()]
        assert [int(row[-1]) for row in cells(page, "#people tbody tr")] == wrong
        for words in ("40 people aged 61 to 84 (24 with class “0”", "in 4 folds", f"AUC {auc} ("):
            assert words in text
        assert "Data for the segmenter were provided by OASIS-1" in text
        fits_everywhere(page)
        assert sheets(page) <= 2
    assert f"AUC {auc} (" in (tmp_path / "methods.md").read_text()
