"""The workflow of one scan."""

import itertools
from pathlib import Path

from nipype import IdentityInterface, Node, Workflow

from braingrade.participant.claim import claimed_work_folder
from braingrade.participant.job import Job, Options
from braingrade.participant.pipeline import STAGES
from braingrade.participant.progress import Outcome
from nipype_workflows.engine import configure, original_errors
from nipype_workflows.interfaces import MODEL_FILES, SCAN_FILES, ScanStage, read_progress

INPUTS = ["t1w", "age", "sex", "age_problem", "supplied"]
OUTPUTS = [*SCAN_FILES, *MODEL_FILES]


def init_scan_wf(
    *, out_dir: str | Path, options: Options | None = None, name: str = "scan_wf"
) -> Workflow:
    """A node for each stage of a scan, writing its derivatives into ``out_dir``.

    ``inputnode`` takes ``t1w`` and, if they are known, ``age`` and ``sex``. ``outputnode`` gives
    the files that ``interfaces.SCAN_FILES`` and ``MODEL_FILES`` describe.
    """
    fixed = {"out_dir": Path(out_dir).absolute(), "options": (options or Options()).resolve()}
    inputnode = Node(IdentityInterface(INPUTS, mandatory_inputs=False), name="inputnode")
    outputnode = Node(IdentityInterface(OUTPUTS, mandatory_inputs=False), name="outputnode")
    stages = [Node(ScanStage(stage=stage, **fixed), name=stage) for stage in STAGES]
    workflow = Workflow(name)
    workflow.connect([
        *((inputnode, stage, [(field, field) for field in INPUTS]) for stage in stages),
        *((a, b, [("progress", "progress")]) for a, b in itertools.pairwise(stages)),
        (stages[-1], outputnode, [(field, field) for field in OUTPUTS]),
    ])  # fmt: skip
    return workflow


def run_scan_wf(job: Job, work_dir: Path | None) -> Outcome:
    """Run one scan in a folder of its own, which is removed afterwards."""
    workflow, scan = init_scan_wf(out_dir=job.out_dir, options=job.options), job.scan
    workflow.inputs.inputnode.trait_set(
        t1w=str(scan.path),
        age=scan.age,
        sex=scan.sex,
        age_problem=scan.age_problem,
        supplied=list(scan.supplied),
    )
    with claimed_work_folder(job.files, work_dir) as folder, original_errors():
        configure(workflow, folder)
        nodes = {node.name: node for node in workflow.run(plugin="Linear")}
        progress = read_progress(nodes[[*STAGES][-1]].result.outputs.progress)
    return progress.outcome(progress.plan.choices.applied_to(job).scan)
