"""Random sequences of runs, option changes, edits, upgrades and kills.

The test keeps its own account of what each result should have been made from.
"""

import gzip
import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pytest

import braingrade
from braingrade.derivatives.draft import Draft
from braingrade.participant.claim import finish_interrupted
from braingrade.participant.job import Job
from braingrade.participant.plan import plan_scan
from braingrade.runtime.errors import ConflictError
from tests.helpers import anat, contents, table
from tests.reruns import VOLUMES, own_norms, predictions, set_version

MODELS = "oasis1grading", "oasis1patchnet"
STEPS = 16


class Killed(BaseException):
    pass


@dataclass
class Account:
    """What the results in the folder were made from."""

    image: str | None = None
    age: float | None = None
    age_was_supplied: bool = False
    norms: Path | None = None
    models: dict = field(default_factory=dict)  # each model's age, prevalence and version

    def after(self, image, scan, options, version):
        kept = self if image == self.image else Account()
        stays = kept.age_was_supplied and not scan.supplied
        age, models = kept.age if stays else scan.age, dict(kept.models)
        usual = {prevalence for _, prevalence, _ in kept.models.values()}
        for name in options.models:
            own = kept.models[name][1] if name in kept.models else None
            prevalence = options.prevalence or own or (min(usual) if len(usual) == 1 else 0.5)
            models[name] = (age, prevalence, version)
        return Account(
            image, age, stays or bool(scan.supplied), options.norms or kept.norms, models
        )


@pytest.fixture(scope="module")
def fresh(bids, tmp_path_factory):
    """The tables of a first run with these settings. No version changes a number here."""
    made = {}

    def tables(image, age, models=(), prevalence=None, norms=None):
        key = image, age, models, prevalence, norms and norms.read_text()
        if key not in made:
            out, options = (
                tmp_path_factory.mktemp("fresh"),
                braingrade.Options(models, None, prevalence, norms=norms),
            )
            braingrade.process_scan(braingrade.Scan(anat(bids, image), age, "F"), out, options)
            made[key] = table(anat(out, image, "predictions.tsv" if models else VOLUMES))
            shutil.rmtree(out)
        return made[key]

    return tables


def killed_at(count, patch):
    """Stop at the ``count``-th rename, with no chance to tidy up. Returns the renamed paths."""
    renamed = []

    def counting(rename):
        def call(source, target, **options):
            if len(renamed) == count:
                patch.setattr(Draft, "abandon", lambda self: None)
                raise Killed
            renamed.append(str(target))
            return rename(source, target, **options)

        return call

    for name in ("rename", "replace"):
        patch.setattr(os, name, counting(getattr(os, name)))
    return renamed


def visible(out):
    return {
        name: sum_
        for name, sum_ in contents(out).items()
        if name.startswith("sub-") and "/." not in name
    }


@pytest.mark.slow
@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_no_sequence_loses_or_changes_a_result(bids, fresh, tmp_path, monkeypatch, seed):
    rng, out, path = random.Random(seed), tmp_path / "out", anat(tmp_path / "in", "left")
    path.parent.mkdir(parents=True)
    norms = [own_norms(tmp_path / f"norms{n}.json", n) for n in (2, 3)]
    account, image, table_age, version = Account(), "left", 70, "1.0"
    for step in range(STEPS):
        event = rng.choice(["none", "age", "image", "gzip", "cut", "upgrade"]) if step else "none"
        table_age = 140 - table_age + 2 if event == "age" else table_age
        image = {"left": "healthy", "healthy": "left"}[image] if event == "image" else image
        version = f"1.{step}" if event == "upgrade" else version
        set_version(monkeypatch, version)
        content = anat(bids, image).read_bytes()
        changed = {
            "gzip": lambda c: gzip.compress(gzip.decompress(c), 0),
            "cut": lambda c: c[:99999],
        }
        path.write_bytes(changed.get(event, bytes)(content))
        scan = braingrade.Scan(path, table_age, "F")
        if rng.random() < 0.1:
            scan = braingrade.Scan(path, 65, "F", supplied=("age",))
        options = braingrade.Options(
            models=tuple(rng.sample(MODELS, rng.choice([0, 1, 1, 2]))),
            prevalence=rng.choice([None, None, None, 0.1, 0.3]),
            norms=rng.choice([None] * 6 + norms),
            replace=rng.random() < 0.4,
        )
        before, plan = visible(out), plan_scan(job := Job(scan, out, options.resolve()))
        with monkeypatch.context() as patch:
            renamed = killed_at(rng.randrange(40) if step and rng.random() < 0.5 else -1, patch)
            try:
                result = (
                    "failed"
                    if braingrade.process_scan(scan, out, options).verdict.failures
                    else "done"
                )
            except ConflictError:
                result = "refused"
            except Killed:
                result = "done" if any(name.endswith(".accepted") for name in renamed) else "killed"
        finish_interrupted(job.files)  # as the next command of any level does
        conflict = account.image not in (None, image) and not options.replace
        assert result in (
            "failed" if event == "cut" else "refused" if conflict else "done",
            "killed",
        )
        if result != "done":
            assert visible(out) == before
            continue
        earlier, account = account, account.after(image, scan, options, version)
        if not plan.has_work and event != "gzip":
            assert {n: s for n, s in visible(out).items() if n.endswith(".tsv")} == {
                n: s for n, s in before.items() if n.endswith(".tsv")
            }
        for name in options.models:
            same = earlier.image == image and earlier.models.get(name) == account.models[name]
            assert (name in plan.kept) == same
        volumes = fresh(image, account.age, norms=account.norms)
        pd.testing.assert_frame_equal(table(anat(out, "left", VOLUMES)), volumes)
        assert job.files.models() == sorted(account.models)
        for name, (age, prevalence, made_by) in account.models.items():
            row = predictions(out).loc[name]
            assert (row["age"], row["prevalence"], row["version"]) == (age, prevalence, made_by)
            assert row["probability"] == fresh(image, age, (name,), prevalence)["probability"][0]
            assert pd.isna(row["outdated"]) == ((age, made_by) == (account.age, version))
