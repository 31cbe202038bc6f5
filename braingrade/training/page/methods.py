"""The methods paragraph of a training or a test: its cohort, its folds and its figures."""

from collections.abc import Sequence

from braingrade.cohort.metrics import RESAMPLES
from braingrade.methods.bundles import AGELESS_MODEL, LIFESPAN, MODEL, Bundle, Manifest
from braingrade.methods.registry import METHODS
from braingrade.participant.page import procedure
from braingrade.participant.page.procedure import NormsKind, Procedure
from braingrade.reports.numbers import interval
from braingrade.reports.wording import class_name, figures_words, listed, record_words
from braingrade.training.page.evaluation import Evaluation

INTERVALS = (
    f"Each person counted once. Brackets are 95% intervals from {RESAMPLES:,} resamples of people, "
    "and calls were made at a probability of 0.5 and a prevalence of 50%."
)


def training_methods(
    manifest: Manifest, found: Evaluation, fold_count: int, norms: NormsKind | None
) -> Procedure:
    first, second = map(class_name, manifest.classes)
    sentences = [
        f"{METHODS[manifest.method].procedure}, as adapted in braingrade.",
        *([procedure.NORMS[norms]] if norms else []),
        f"The model {manifest.name} was trained to tell {second} from {first} on {found.cohort}, "
        f"with the random seed {found.study.config.seed}.",
    ]
    if not fold_count:
        sentences.append("It was not cross-validated, so its accuracy is unknown.")
    else:
        sentences += [_folds(found, fold_count), *_figures(found, "on the same folds")]
    return _procedure(found, manifest, sentences, [], norms)


def external_test_methods(
    bundle: Bundle, found: Evaluation, baseline_folds: int, left_out: str
) -> Procedure:
    manifest = bundle.manifest
    record = record_words(manifest.summary(without_age=False), manifest.classes)
    baselines = f"in {baseline_folds} folds of the test's own people, which favours them"
    sentences = [
        f"{METHODS[manifest.method].procedure}, as adapted in braingrade, using the model "
        f"{manifest.name} (SHA-256 {bundle.sha256[:12]}). That model {record}.",
        *([procedure.LIFESPAN_TEST] if bundle.is_bundled and manifest.name == LIFESPAN else []),
        f"Here it was tested, unchanged, on {found.cohort}. {left_out}",
        *_figures(found, baselines),
    ]
    ours = [manifest.name] if bundle.is_bundled else []
    return _procedure(found, manifest, sentences, ours, None)


def _procedure(
    found: Evaluation,
    manifest: Manifest,
    sentences: Sequence[str],
    bundled_models: Sequence[str],
    norms: NormsKind | None,
) -> Procedure:
    images, segmenter = found.study.preprocessing(0), manifest.segmenter_sha256
    credit = procedure.oasis_credit(images, segmenter, bundled_models, norms)
    start = procedure.image_sentences(images, segmenter)
    return Procedure(procedure.recipe_of(images), [*start, *sentences, *credit])


def _folds(found: Evaluation, count: int) -> str:
    by_site = found.study.config.evaluation.hold_out == "site"
    how = "each holding out one site" if by_site else "with all of a person's scans in one fold"
    return (
        f"It was cross-validated in {count} folds, {how}. All of the model, its calibration "
        "included, was fitted again without the held-out people."
    )


def _figures(found: Evaluation, where: str) -> list[str]:
    aucs = found.metrics[found.metrics["metric"] == "auc"].to_dict("records")
    others = [row for row in aucs if row["predictor"] not in (MODEL, AGELESS_MODEL)]
    baselines = listed(f"{interval(row)} for {row['predictor']}" for row in others)
    return [
        f"This gave {figures_words(found.figures())}.",
        f"Baselines were cross-validated {where}: the AUC was {baselines}.",
        INTERVALS,
    ]
