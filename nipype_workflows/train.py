"""The workflow of a training."""

from collections.abc import Sequence

from nipype import Node, Workflow

from braingrade.runtime.tasks import Task
from nipype_workflows.interfaces import TrainingTask


def init_train_wf(
    *, tasks: Sequence[Task], on_cluster: bool = False, name: str = "train_wf"
) -> Workflow:
    """A node for each task of a plan: cache, U-Nets, classifiers, tests, bundle and maps."""
    nodes = {
        task.name: Node(
            TrainingTask(len(task.after), call=task.call, on_cluster=on_cluster and task.cost > 0),
            name=task.name,
            run_without_submitting=not task.cost,  # done already, or nothing to do
        )
        for task in tasks
    }
    workflow = Workflow(name)
    workflow.add_nodes(list(nodes.values()))
    workflow.connect([
        (nodes[earlier], nodes[task.name], [("done", f"after_{number}")])
        for task in tasks
        for number, earlier in enumerate(task.after)
    ])  # fmt: skip
    return workflow
