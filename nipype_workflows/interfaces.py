"""Thin interfaces for a scan's stages and a training's tasks.

Both keep their own records of what is done, so Nipype caches neither.
"""

from pathlib import Path
from typing import Any

import msgspec
from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    Directory,
    DynamicTraitedSpec,
    File,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)

from braingrade.cohort.scan import Scan
from braingrade.participant.claim import claimed
from braingrade.participant.job import Job, Options
from braingrade.participant.pipeline import STAGES, begin_scan, drafting, prepare_output
from braingrade.participant.progress import Progress
from braingrade.runtime.tasks import available_cores, set_threads
from nipype_workflows.engine import remembering_errors

# The outputs of which a scan has one, by their names in ScanFiles.
SCAN_FILES = {
    "preproc": "the standardised image in the working space",
    "coverage": "where the scan has data, in the working space",
    "transform": "the ITK affine that resamples the scan into the working space",
    "labels": "the segmentation in the working space",
    "native_labels": "the segmentation on the scan's own grid",
    "cavity": "the intracranial mask in the working space",
    "volumes": "the table of volumes",
    "predictions": "the table of probabilities",
    "qc": "the quality verdict",
    "report": "the scan's page",
}
MODEL_FILES = {
    "statmaps": "each model's map in the working space",
    "native_statmaps": "each model's map on the scan's own grid",
    "model_tables": "each model's table of grades or cells",
}


class _StageInputs(BaseInterfaceInputSpec):
    stage = traits.Enum(*STAGES, mandatory=True)
    # A missing file is a failed scan with a reason, and not a crash.
    t1w = File(mandatory=True, desc="a T1-weighted image with a BIDS name")
    age = traits.Either(None, traits.Float, usedefault=True, desc="in years")
    sex = traits.Enum(None, "F", "M", usedefault=True)
    age_problem = traits.Either(None, traits.Str, usedefault=True, desc="why an age is unusable")
    supplied = traits.List(traits.Str, desc="which of age and sex an option gave")
    out_dir = Directory(mandatory=True, desc="the derivatives dataset")
    options = traits.Instance(Options, mandatory=True, nohash=True, desc="resolved options")
    progress = File(exists=True, desc="what the stage before wrote; none for the first")


_StageOutputs = type(
    "_StageOutputs",
    (TraitedSpec,),
    {"progress": File(exists=True, desc="the verdict so far, as JSON"), "__module__": __name__}
    | {name: File(desc=text) for name, text in SCAN_FILES.items()}
    | {name: traits.List(File(), desc=text) for name, text in MODEL_FILES.items()},
)


class ScanStage(SimpleInterface):
    """Run one stage, and give the scan's files that exist after it. A failed scan lacks most.

    They lie in the scan's draft until the last stage moves them into the dataset.
    """

    input_spec = _StageInputs
    output_spec = _StageOutputs
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        given = self.inputs
        optional = given.age, given.sex, given.age_problem  # Undefined if they are not connected
        age, sex, age_problem = (value if isdefined(value) else None for value in optional)
        scan = Scan(given.t1w, age, sex, age_problem, tuple(given.supplied or ()))
        job = Job(scan, Path(given.out_dir), given.options)
        with remembering_errors():
            if not given.progress:
                prepare_output(job)
            with claimed(job.files):
                before = read_progress(given.progress) if given.progress else begin_scan(job)
                drafted = drafting(job, before)
                after = STAGES[given.stage](drafted, before)
        progress = Path(runtime.cwd, "progress.json")
        progress.write_bytes(msgspec.json.encode(after))
        self._results = {
            "progress": str(progress),
            **_existing_files(drafted if drafted.files.folder.exists() else job),
        }
        return runtime


def read_progress(path: str) -> Progress:
    return msgspec.json.decode(Path(path).read_bytes(), type=Progress)


def _existing_files(job: Job) -> dict[str, str | list[str]]:
    files, models = job.files, [bundle.manifest.name for bundle in job.bundles]
    single = {name: getattr(files, name) for name in SCAN_FILES}
    several = {
        "statmaps": [files.statmap(model) for model in models],
        "native_statmaps": [files.native_statmap(model) for model in models],
        "model_tables": [path for model in models for path in files.tables(model).values()],
    }
    return {
        **{name: str(path) for name, path in single.items() if path.exists()},
        **{name: [str(p) for p in paths if p.exists()] for name, paths in several.items()},
    }


class _TaskInputs(DynamicTraitedSpec, BaseInterfaceInputSpec):
    call = traits.Any(mandatory=True, nohash=True, desc="the task's callable")
    on_cluster = traits.Bool(desc="whether it runs as a job of its own, and so sets its threads")


class _TaskOutputs(TraitedSpec):
    done = traits.Bool()


class TrainingTask(SimpleInterface):
    """One task of a training plan. Its ``after_N`` inputs only put it in order."""

    input_spec = _TaskInputs
    output_spec = _TaskOutputs
    _always_run = True

    def __init__(self, predecessors: int, **inputs: Any) -> None:
        super().__init__(**inputs)
        for number in range(predecessors):
            self.inputs.add_trait(f"after_{number}", traits.Any())

    def _run_interface(self, runtime: Any) -> Any:
        if self.inputs.on_cluster:
            set_threads(available_cores())
        with remembering_errors():
            self.inputs.call()
        self._results["done"] = True
        return runtime
