"""People, not scans, are the unit of every statistic in training. The data are simulated."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import ttest_ind
from sklearn.metrics import roc_auc_score

from braingrade.cohort.metrics import auc_difference
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import balanced_split, people_by_class
from braingrade.methods.grading.graph_classifier import classifier_training
from braingrade.methods.grading.graph_classifier.classifier import Classifier
from braingrade.methods.grading.graph_classifier.classifier_training import fit_classifier
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import sign_accuracy
from braingrade.methods.inputs.deviations import Deviations
from braingrade.methods.patchnet.patch_selection.ranking import t_statistics
from braingrade.runtime.optimisers import balanced_batches
from tests.test_grading import HIPPOCAMPUS, NODES, one_scan_each, people

ONCE = one_scan_each(np.arange(24) % 2 == 1)
# Everyone four times; and only some people, so that their scans could outvote the others.
SESSIONS = {"all": np.repeat(np.arange(24), 4), "some": np.r_[:24, np.repeat(np.arange(5), 3)]}
with_sessions = pytest.mark.parametrize("rows", SESSIONS.values(), ids=SESSIONS)


def tissues_of_people():
    tissues = torch.rand(24, 5, 8, 8, 8, generator=torch.manual_seed(0))
    tissues[ONCE.is_patient] += 0.02
    return tissues


def fitted(tissues, sample):
    layer = Deviations(torch.ones(8, 8, 8, dtype=torch.bool))
    return layer, layer.fit(tissues.__getitem__, sample)


@with_sessions
def test_repeated_scans_leave_the_voxels_weights_as_they_are(rows):
    tissues = tissues_of_people()
    once, repeated = fitted(tissues, ONCE)[0], fitted(tissues[rows], ONCE[rows])[0]
    assert 100 < once.fitted[2].count_nonzero() < once.fitted[2].numel() / 2
    torch.testing.assert_close(repeated.fitted, once.fitted, atol=2e-3, rtol=0)


def test_four_noisy_sessions_select_no_more_voxels_by_chance_than_one():
    rows, generator = SESSIONS["all"], torch.manual_seed(0)
    tissues = torch.rand(24, 5, 8, 8, 8, generator=generator)[rows]
    tissues += 0.1 * torch.randn(tissues.shape, generator=generator)

    def selected(tissues, sample):
        return int(fitted(tissues, sample)[0].fitted[2].count_nonzero())

    as_strangers = one_scan_each(ONCE.is_patient[rows])
    once = selected(tissues[::4], ONCE)
    assert selected(tissues, ONCE[rows]) <= once < selected(tissues, as_strangers) / 3


def test_a_scans_weights_are_fitted_without_any_scan_of_its_person():
    rows = SESSIONS["some"]
    tissues = tissues_of_people()
    layer, weights = fitted(tissues[rows], ONCE[rows])
    z = torch.stack([layer.z_scores(each) for each in tissues])
    difference = z[3::2].mean(0) - z[::2].mean(0)  # without person 1
    shrunk = difference.sign() * (difference.abs() - 2 * (1 / 11 + 1 / 12) ** 0.5).clamp(0, 1)
    for row in np.flatnonzero(rows == 1):
        torch.testing.assert_close(weights[row], shrunk, atol=1e-3, rtol=0)


@with_sessions
def test_the_t_test_of_cells_counts_people(rows):
    features = torch.randn(24, 1, 30, generator=torch.manual_seed(0)).double()
    expected = np.abs(ttest_ind(features[1::2], features[::2]).statistic[0])
    np.testing.assert_allclose(t_statistics(features[rows], ONCE[rows]), expected)


@with_sessions
@pytest.mark.parametrize("kind", ["readout", "svm"])
def test_repeated_scans_leave_a_linear_classifier_as_it_is(rows, kind):
    [measures], sample = people(24, 0, [HIPPOCAMPUS])
    settings = GradingSettings(classifier=kind)
    once, repeated = (
        fit_classifier(settings, NODES, [measures[each]], sample[each], seed=0)(measures)
        for each in (np.arange(24), rows)
    )
    assert once.std() > 0.5
    torch.testing.assert_close(repeated, once, atol=0.02, rtol=0)


@with_sessions
def test_alpha_and_batches_count_people(rows):
    grades, classes = torch.linspace(-1, 2, 24), people_by_class(ONCE[rows])
    assert sign_accuracy(grades[rows], classes) == pytest.approx((8 / 12 + 4 / 12) / 2)
    steps, batches = balanced_batches(classes, 3, 4, np.random.default_rng(0))
    drawn = Counter(rows[row] for batch in batches for row in batch)
    assert (steps, len(drawn), set(drawn.values())) == (60, 24, {10})


def test_the_papers_split_balances_people():
    sample = ONCE[np.r_[:24, np.repeat([1, 3, 5, 7], 6)]]
    sides = balanced_split(sample, seed=0)
    ids = [[{*sample.person[np.concatenate(own)]} for own in side] for side in sides]
    assert [[len(own) for own in side] for side in ids] == [[9, 9], [2, 2]]
    assert not set.union(*ids[0]) & set.union(*ids[1])


def test_those_who_calibrate_a_network_neither_train_nor_stop_it(monkeypatch):
    [measures], sample = people(30, 0, slice(20))
    reached, scored, split, score = [], [], classifier_training.validation_split, Classifier.score

    def watched_split(given, seed):
        reached.append(set(given.age.astype(np.float32).tolist()))
        return split(given, seed)

    def watched_score(self, member, given):
        scored.append(set(given.ages.tolist()))
        return score(self, member, given)

    monkeypatch.setattr(classifier_training, "validation_split", watched_split)
    monkeypatch.setattr(Classifier, "score", watched_score)
    settings = GradingSettings(classifier="mlp", classifier_epochs=1)
    fit_classifier(settings, NODES, [measures], sample, seed=0)
    sizes = [(len(a), len(b), len(a & b)) for a, b in zip(reached, scored, strict=True)]
    assert sizes == [(24, 6, 0)] * 5


def test_two_aucs_are_compared_on_the_same_resamples():
    rng = np.random.default_rng(0)
    sample = Sample(np.arange(80), np.arange(80) % 2 == 1, np.zeros(80))
    worse = 0.8 * rng.random(80) + 0.1 * sample.is_patient
    better = worse + 0.05 * sample.is_patient
    gap, low, high = auc_difference(better, worse, sample)
    first, second = (roc_auc_score(sample.is_patient, each) for each in (better, worse))
    assert gap == pytest.approx(first - second)
    assert 0 < low < gap < high < 0.12  # the AUCs' own intervals are twice as wide
