"""What a run will compute, replace and keep of a scan, from its records and before any work."""

import dataclasses
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from braingrade.derivatives.freshness import are_intact, is_current
from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.methods.registry import METHODS
from braingrade.participant import conflicts, hashes
from braingrade.participant.choices import Choices, Earlier, choose
from braingrade.participant.claim import finish_interrupted
from braingrade.participant.exports import wanted_exports
from braingrade.participant.job import Job, recipe_problem
from braingrade.participant.model_norms import NormsChoice
from braingrade.participant.source import Change, source_change
from braingrade.runtime.errors import UnusableScanError
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER, EXTERNAL

PREPROCESSING, SEGMENTATION, VOLUMES = "preprocessing", "segmentation", "volumes"


@dataclass
class Plan:
    """The lists name results: a stage's, a model's, or a file in another space or atlas."""

    choices: Choices
    had_results: bool = False  # volumes or a model's, which a failure must not take away
    other_image: bool = False
    problem: str | None = None  # why an input cannot be read; then nothing changes
    computed: list[str] = field(default_factory=list)  # for the first time
    replaced: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)  # kept, and marked so
    discarded: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)  # file names
    conflicts: list[str] = field(default_factory=list)

    @property
    def has_work(self) -> bool:
        return bool(self.computed or self.replaced)

    def after_failure(self, left: Collection[str]) -> "Plan":
        """What was done, given that only the results ``left`` of a failed scan remain."""
        earlier = [*self.replaced, *self.kept, *self.outdated]
        return dataclasses.replace(
            self,
            computed=[name for name in self.computed if name in left],
            replaced=[name for name in self.replaced if name in left],
            kept=[name for name in self.kept if name in left],
            outdated=[],
            discarded=self.discarded + [name for name in earlier if name not in left],
        )

    def add(self, name: str, output: Path, current: bool) -> None:
        existed = os.path.lexists(output) or os.path.lexists(sidecar(output))
        (self.kept if current else self.replaced if existed else self.computed).append(name)


def plan_scan(job: Job, *, thorough: bool = False) -> Plan:
    """It opens an image only if its file has changed, and trusts QC to pass as it did."""
    files = job.files
    finish_interrupted(files)
    earlier = Earlier.of(files)
    plan = Plan(choose(job, earlier), bool(earlier.models) or os.path.lexists(files.volumes))
    plan.damaged = _damaged(files, earlier, thorough)
    if plan.had_results and conflicts.has_lost_records(job, earlier):
        plan.conflicts.append(conflicts.LOST_RECORDS)
    try:
        change = source_change(job.scan, earlier.preprocessing) if earlier.preprocessing else None
        if change == Change.IMAGE:
            plan.other_image, plan.discarded = True, _not_asked_for(job, earlier)
            plan.conflicts += [conflicts.OTHER_IMAGE] if plan.had_results else []
            plan.choices = choose(job, earlier := Earlier())
        _plan_stages(job, plan, earlier, change, thorough)
    except UnusableScanError as error:
        return Plan(plan.choices, plan.had_results, problem=str(error), damaged=plan.damaged)
    return plan


def _plan_stages(
    job: Job, plan: Plan, earlier: Earlier, change: Change | None, thorough: bool
) -> None:
    files, choices, stored = job.files, plan.choices, earlier.preprocessing
    preprocessing = None
    if (
        plan.had_results
        and stored
        and stored.preprocessing != choices.recipe
        and not job.options.preproc
    ):
        plan.conflicts.append(conflicts.OTHER_RECIPE)
    if stored and change in (Change.NONE, Change.FILE):
        preprocessing = hashes.preprocessing_hash(
            job.scan, choices.recipe, stored.source_content_key
        )
    current = is_current(files.of_preprocessing(), preprocessing, thorough=thorough)
    if not current and (problem := recipe_problem(choices.recipe)):  # that of earlier results
        raise UnusableScanError(problem)
    plan.add(PREPROCESSING, files.preproc, current)
    if stored and stored.input_hash == preprocessing and stored.quality.failures:
        return
    given = _given_sha256(job) or choices.given_sha256
    segmentation = hashes.segmentation_hash(preprocessing, given)
    current = is_current(files.of_segmentation(), segmentation, thorough=thorough)
    plan.add(SEGMENTATION, files.labels, current)
    same_labels = bool(earlier.segmentation and earlier.segmentation.input_hash == segmentation)
    if same_labels and earlier.segmentation and earlier.segmentation.quality.failures:
        return
    _plan_volumes(
        job, plan, earlier, EXTERNAL if given else checksum_of(BUNDLED_SEGMENTER), same_labels
    )
    _plan_models(
        job,
        plan,
        earlier,
        hashes.scan_hash(segmentation, choices.age, choices.age_problem),
        thorough,
    )


def _plan_volumes(
    job: Job, plan: Plan, earlier: Earlier, segmenter: str, same_labels: bool
) -> None:
    if conflict := conflicts.norms_conflict(Path(plan.choices.norms), earlier, segmenter):
        plan.conflicts.append(conflict)
        norms = job.options.norms or BUNDLED_NORMS
        plan.choices = dataclasses.replace(plan.choices, norms=str(norms))
    choices, stored, files = plan.choices, earlier.volumes, job.files
    wanted = (choices.age, choices.sex, checksum_of(Path(choices.norms)))
    same = stored is not None and (stored.age, stored.sex, stored.norms_sha256) == wanted
    plan.add(
        VOLUMES,
        files.volumes,
        same and same_labels and are_intact([files.volumes, files.composites]),
    )


def _plan_models(job: Job, plan: Plan, earlier: Earlier, scan_hash: str, thorough: bool) -> None:
    files, norms = job.files, NormsChoice(plan.choices.sex, Path(plan.choices.norms))
    for bundle in job.bundles:
        name = bundle.manifest.name
        if conflicts.is_other_model(earlier.models.get(name), bundle.sha256, bundle.is_bundled):
            plan.conflicts.append(conflicts.OTHER_MODEL.format(name))
        prevalence = plan.choices.prevalence(name)
        input_hash = hashes.model_hash(scan_hash, bundle.sha256, prevalence, norms.use_by(bundle))
        outputs = [*files.of_model(name), files.tables(name)[METHODS[bundle.manifest.method].table]]
        plan.add(name, outputs[0], is_current(outputs, input_hash, thorough=thorough))
        for export in wanted_exports(job, bundle, input_hash):
            current = is_current([export.path], export.input_hash, thorough=thorough)
            plan.add(export.path.name.removeprefix(f"{files.stem}_"), export.path, current)
    for name in _not_asked_for(job, earlier):
        stored = earlier.models[name]
        follows = stored and stored.scan_hash == scan_hash and not norms.change_since(stored)
        (plan.kept if follows else plan.outdated).append(name)


def _not_asked_for(job: Job, earlier: Earlier) -> list[str]:
    asked = {bundle.manifest.name for bundle in job.bundles}
    return [name for name in earlier.models if name not in asked]


def _given_sha256(job: Job) -> str | None:
    if job.options.segmentation is None:
        return None
    from braingrade.imaging.reading import source_sha256
    from braingrade.segmentation.given_labels import find_labels

    try:
        path = find_labels(
            job.options.segmentation, job.scan.stem, registered=job.scan.is_registered
        )
        return source_sha256(path)
    except UnusableScanError:
        return "unusable"  # the stage will fail, and say why


def _damaged(files: ScanFiles, earlier: Earlier, thorough: bool) -> list[str]:
    """The files that are there or should be, but are not whole."""
    expected = [files.volumes] if earlier.volumes else []
    expected += files.of_preprocessing() if earlier.preprocessing else []
    expected += files.of_segmentation() if earlier.segmentation else []
    expected += [path for name in earlier.models for path in files.of_model(name)]
    paths = {*files.existing(), *expected, *map(sidecar, expected)}
    paths |= {files.report} if os.path.lexists(files.report) else set()
    return sorted(path.name for path in paths if not is_intact(path, thorough=thorough))
