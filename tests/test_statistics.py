import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics

from braingrade.cohort.calibration import fit_calibration, probability
from braingrade.cohort.metrics import metrics_table
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import balanced_split, checked, site_folds, stratified_folds
from braingrade.runtime.errors import CohortError
from braingrade.training.plans.grading.variants import p_better


def cohort(rng, people=60, most_scans=1):
    person = np.repeat(np.arange(people), rng.integers(1, most_scans + 1, people))
    return Sample(person, (np.arange(people) % 3 == 0)[person], rng.uniform(55, 90, people)[person])


@given(st.integers(0, 2**31), st.integers(2, 7))
def test_folds_hold_out_each_person_once_and_share_the_classes_evenly(seed, count):
    sample = cohort(np.random.default_rng(seed), most_scans=3)
    folds = stratified_folds(sample, count, seed)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(sample)))
    for training, held in folds:
        assert not set(sample.person[training]) & set(sample.person[held])
    assert np.ptp([sample[held].people_per_class() for _, held in folds], axis=0).max() <= 1


def test_folds_are_stratified_by_age():
    sample = cohort(np.random.default_rng(0), people=150)
    assert np.ptp([sample.age[held].mean() for _, held in stratified_folds(sample, 5, 0)]) < 1


@given(st.integers(0, 2**31))
def test_the_papers_split_is_balanced_and_by_person(seed):
    sample = cohort(np.random.default_rng(seed), most_scans=3)
    training, validation = balanced_split(sample, seed)
    assert [len(people) for people in (*training, *validation)] == [16, 16, 4, 4]
    parts = [sample[np.concatenate(people)] for people in (*training, *validation)]
    assert [part.is_patient.mean() for part in parts] == [0, 1, 0, 1]
    assert len({person for part in parts for person in part.person}) == 40


def test_a_person_seen_at_two_sites_never_trains_against_themselves():
    sample = Sample(np.array([0, 0, 1, 2]), np.array([0, 0, 1, 1], bool), np.zeros(4))
    folds = site_folds(sample, ["a", "b", "a", "b"])
    assert [(list(a), list(b)) for a, b in folds] == [([3], [0, 2]), ([2], [1, 3])]
    with pytest.raises(CohortError, match="both sides"):
        checked(sample, (np.array([0]), np.array([1])))


def test_metrics_agree_with_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(0)
    sample = cohort(rng, people=120, most_scans=3)
    truth, weight = sample.is_patient, 1 / np.bincount(sample.person)[sample.person]
    p = expit(rng.normal(truth - 0.5)).round(2).clip(0.01, 0.99)  # with ties
    balanced = weight / np.where(truth, 40, 80)
    line = sm.GLM(
        truth * 1.0, sm.add_constant(logit(p)), sm.families.Binomial(), var_weights=balanced
    ).fit()
    expected = {
        "auc": metrics.roc_auc_score(truth, p, sample_weight=weight),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, p > 0.5, sample_weight=weight),
        "accuracy": metrics.accuracy_score(truth, p > 0.5, sample_weight=weight),
        "sensitivity": metrics.recall_score(truth, p > 0.5, sample_weight=weight),
        "specificity": metrics.recall_score(~truth, p <= 0.5, sample_weight=weight),
        "brier": metrics.brier_score_loss(truth, p, sample_weight=balanced),
        "calibration_slope": line.params[1],
        "calibration_intercept": line.params[0],
    }
    assert metrics_table(p, sample).set_index("metric")["value"].to_dict() == pytest.approx(
        expected, abs=1e-5
    )


def test_intervals_have_the_textbook_width_and_repeated_scans_do_not_narrow_them():
    rng = np.random.default_rng(1)
    sample = cohort(rng, people=600)
    p = expit(rng.normal(sample.is_patient - 0.5))
    once = metrics_table(p, sample).set_index("metric")
    value, low, high = once.loc["sensitivity", ["value", "ci_low", "ci_high"]]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(value * (1 - value) / 200), rel=0.1)
    rows = np.repeat(np.arange(600), 3)
    np.testing.assert_allclose(
        metrics_table(p[rows], sample[rows]).set_index("metric"), once, atol=1e-6
    )


def test_calibration_recovers_the_likelihood_ratio_whatever_the_class_sizes():
    rng = np.random.default_rng(0)
    sample = cohort(rng, people=30_000)
    scores = rng.normal(2.0 * sample.is_patient)  # the log-likelihood ratio is 2x - 2
    assert fit_calibration(scores, sample) == pytest.approx((2, -2), abs=0.06)
    assert fit_calibration(-scores, sample) == (0, 0)
    assert probability(logit(0.9), prevalence=0.1) == pytest.approx(0.5)


def test_ten_wins_out_of_ten_have_the_exact_wilcoxon_probability():
    assert p_better(np.arange(1, 11) / 10, np.zeros(10)) == pytest.approx(2**-10)
