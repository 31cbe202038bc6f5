"""The workflow of one scan."""

import itertools
from pathlib import Path

from nipype import IdentityInterface, Node, Workflow

from braingrade.stages.claim import claimed_work_folder
from braingrade.stages.job import Job, Outcome
from nipype_workflows.engine import configure
from nipype_workflows.interfaces import Conclude, Export, Grade, Preprocess, Report, Segment


def init_scan_wf(*, models: tuple[str | Path, ...], name: str = "scan_wf") -> Workflow:
    """Preprocess, segment, grade with each model, export, conclude, and report.

    It takes ``inputnode.job``, and gives ``outputnode.outcome``.
    """
    inputnode = Node(IdentityInterface(["job"]), name="inputnode")
    outputnode = Node(IdentityInterface(["outcome"]), name="outputnode")
    stages = [
        Node(Preprocess(), name="preprocess"),
        Node(Segment(), name="segment"),
        *(Node(Grade(model=str(model)), name=f"grade_{n}") for n, model in enumerate(models)),
        Node(Export(), name="export"),
        Node(Conclude(), name="conclude"),
        Node(Report(), name="report"),
    ]
    workflow = Workflow(name)
    workflow.connect([(inputnode, stage, [("job", "job")]) for stage in stages])
    workflow.connect([(a, b, [("result", "progress")]) for a, b in itertools.pairwise(stages)])
    workflow.connect(stages[-1], "result", outputnode, "outcome")
    return workflow


def run_scan_wf(job: Job, work_dir: Path | None) -> Outcome:
    """Run one scan in a folder of its own, which is removed afterwards."""
    workflow = init_scan_wf(models=job.options.models)
    workflow.inputs.inputnode.job = job
    with claimed_work_folder(job, work_dir) as folder:
        configure(workflow, folder)
        graph = workflow.run(plugin="Linear")
        outcome: Outcome = next(n for n in graph if n.name == "report").result.outputs.result
    return outcome
