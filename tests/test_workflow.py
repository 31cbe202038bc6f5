"""The workflow of one scan, wired between two nodes of someone else's."""

import json
from pathlib import Path

import pytest

import braingrade
from nipype_workflows.participant import init_scan_wf
from tests.helpers import ALL_MODELS, MNI, anat, contents, dataset

# The outputs that docs/python.md promises, and the endings that docs/outputs.md gives them.
SINGLE = {
    "preproc": f"{MNI}_desc-preproc_T1w.nii.gz",
    "coverage": f"{MNI}_desc-coverage_mask.nii.gz",
    "transform": "from-T1w_to-MNI152NLin2009aSym_mode-image_xfm.mat",
    "labels": f"{MNI}_seg-braincolor_dseg.nii.gz",
    "native_labels": "seg-braincolor_dseg.nii.gz",
    "cavity": f"{MNI}_label-ICC_mask.nii.gz",
    "volumes": "seg-braincolor_morph.tsv",
    "predictions": "predictions.tsv",
    "qc": "qc.json",
}
LISTS = {
    "statmaps": [f"{MNI}_desc-{model}_statmap.nii.gz" for model in ALL_MODELS[1:]],
    "native_statmaps": [f"desc-{model}_statmap.nii.gz" for model in ALL_MODELS[1:]],
    "model_tables": [
        "seg-braincolor_desc-oasis1grading_grades.tsv",
        "desc-oasis1patchnet_cells.tsv",
        "seg-braincolor_desc-lifespan_grades.tsv",
    ],
}
OUTPUTS = [*SINGLE, *LISTS, "report"]


def find_scan(path):
    return path, 70, "F"


def checksums(**given):
    """Nipype runs this from its source, and leaves out the inputs that are undefined."""
    from hashlib import md5
    from pathlib import Path

    return {
        name: {
            path: md5(Path(path).read_bytes()).hexdigest()
            for path in (paths if isinstance(paths, list) else [paths])
        }
        for name, paths in given.items()
    }


def handed_on(t1w, home, inputs=("t1w", "age", "sex")):
    """For each output, the files that the next node could read, with their checksums."""
    from nipype import Function, Node, Workflow  # after nipype_workflows turned telemetry off

    source = Node(Function(["path"], ["t1w", "age", "sex"], find_scan), name="source")
    source.inputs.path = str(t1w)
    sink = Node(Function(OUTPUTS, ["found"], checksums), name="sink")
    scan_wf = init_scan_wf(out_dir=home / "out", options=braingrade.Options(ALL_MODELS[1:]))
    workflow = Workflow("theirs", base_dir=str(home / "work"))
    workflow.config["execution"]["crashdump_dir"] = str(home)
    workflow.connect([
        (source, scan_wf, [(name, f"inputnode.{name}") for name in inputs]),
        (scan_wf, sink, [(f"outputnode.{name}", name) for name in OUTPUTS]),
    ])  # fmt: skip
    ran = {node.name: node for node in workflow.run(plugin="Linear")}
    return {
        name: {Path(path).relative_to(home / "out").as_posix(): md5 for path, md5 in files.items()}
        for name, files in ran["sink"].result.outputs.found.items()
    }


@pytest.mark.slow
def test_the_next_node_gets_the_files_that_the_command_writes(bids, out, tmp_path):
    endings = {name: [ending] for name, ending in SINGLE.items()} | LISTS
    paths = {name: [f"sub-left/anat/sub-left_{e}" for e in own] for name, own in endings.items()}
    paths["report"], written = ["sub-left.html"], contents(out)
    expected = {name: {path: written[path] for path in own} for name, own in paths.items()}
    assert handed_on(anat(bids, "left"), tmp_path) == expected


@pytest.mark.parametrize("inputs", [("t1w", "age", "sex"), ("t1w",)], ids=["all", "t1w alone"])
def test_of_a_failed_scan_it_gets_the_verdict_and_no_images(tmp_path, inputs):
    t1w = anat(dataset(tmp_path / "in", "sub-01/anat/sub-01_T1w.nii.gz"), "01")
    given = handed_on(t1w, tmp_path, inputs)
    found = {name: list(files) for name, files in given.items() if files}
    assert found == {
        "predictions": ["sub-01/anat/sub-01_predictions.tsv"],
        "qc": ["sub-01/anat/sub-01_qc.json"],
        "report": ["sub-01.html"],
    }
    verdict = json.loads((tmp_path / "out" / found["qc"][0]).read_text())
    assert (verdict["Status"], t1w.name in verdict["Reasons"][0]) == ("fail", True)
