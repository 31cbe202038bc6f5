"""One thin interface for each stage. The stages keep their own records, so none is cached here."""

from typing import Any

from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    DynamicTraitedSpec,
    SimpleInterface,
    TraitedSpec,
    traits,
)

from braingrade.bundles import open_bundle
from braingrade.stages.conclude import conclude_scan
from braingrade.stages.export import export_scan
from braingrade.stages.grade import grade_scan
from braingrade.stages.preprocess import preprocess_scan
from braingrade.stages.report import report_scan
from braingrade.stages.segment import segment_scan
from braingrade.tasks import available_cores, set_threads


class _StageInputs(BaseInterfaceInputSpec):
    job = traits.Any(mandatory=True, desc="the scan, the output folder and the options")
    progress = traits.Any(desc="the result of the stage before")
    model = traits.Directory(desc="a bundle's folder")


class _Outputs(TraitedSpec):
    result = traits.Any()


class _Stage(SimpleInterface):
    input_spec = _StageInputs
    output_spec = _Outputs
    _always_run = True

    def compute(self) -> object:
        raise NotImplementedError

    def _run_interface(self, runtime: Any) -> Any:
        self._results["result"] = self.compute()
        return runtime


class Preprocess(_Stage):
    def compute(self) -> object:
        return preprocess_scan(self.inputs.job)


class Segment(_Stage):
    def compute(self) -> object:
        return segment_scan(self.inputs.job, self.inputs.progress)


class Grade(_Stage):
    def compute(self) -> object:
        return grade_scan(self.inputs.job, open_bundle(self.inputs.model), self.inputs.progress)


class Export(_Stage):
    def compute(self) -> object:
        return export_scan(self.inputs.job, self.inputs.progress)


class Conclude(_Stage):
    def compute(self) -> object:
        return conclude_scan(self.inputs.job, self.inputs.progress)


class Report(_Stage):
    """Hands on the outcome that it is given."""

    def compute(self) -> object:
        report_scan(self.inputs.job)
        return self.inputs.progress


class _TaskInputs(DynamicTraitedSpec, BaseInterfaceInputSpec):
    call = traits.Any(mandatory=True, nohash=True, desc="the task's callable")
    on_cluster = traits.Bool(desc="whether it runs as a job of its own, and so sets its threads")


class TrainingTask(_Stage):
    """One task of a training plan. Its ``after_N`` inputs only put it in order."""

    input_spec = _TaskInputs

    def __init__(self, predecessors: int, **inputs: Any) -> None:
        super().__init__(**inputs)
        for number in range(predecessors):
            self.inputs.add_trait(f"after_{number}", traits.Any())

    def compute(self) -> object:
        if self.inputs.on_cluster:
            set_threads(available_cores())
        self.inputs.call()
        return True
