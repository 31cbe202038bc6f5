"""The train level: train a model, test one, or fit norms."""

import logging
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path

import pandas as pd

from bids_app import selection
from bids_app.batch import options_from, print_plan, process_all
from bids_app.discovery import Finding, find_scans
from bids_app.display import progress
from bids_app.exits import Exit
from bids_app.resources import plan_workers
from braingrade.bundles import open_bundle
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.dataset import check_output_folder
from braingrade.reports.figures import interval
from braingrade.tasks import Task
from braingrade.training.config import load_config

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    phenotypes = Phenotypes(args.bids_dir, args.labels)
    findings = selection.without_excluded(find_scans(args, phenotypes), args.exclude)
    check_output_folder(args.out_dir, args.bids_dir)
    action = _test if args.test_model else _fit_norms if args.method == "norms" else _train
    return action(args, findings, phenotypes)


def _train(args: Namespace, findings: list[Finding], phenotypes: Phenotypes) -> Exit:
    flags = {"folds": args.folds, "hold_out": args.hold_out, "compare": args.compare or None}
    given = {name: value for name, value in flags.items() if value is not None}
    config = load_config(
        args.config,
        method=args.method,
        preset=args.preset,
        seed=args.seed,
        explainer_weights=args.explainer_weights,
        **given,
    )
    scans = selection.labelled(args, findings, phenotypes)
    from braingrade.training.flow import Request, plan_training, work_folder

    options = options_from(args, [])
    request = Request(
        scans, selection.labelling(args).classes, args.out_dir, args.model_out, config, options
    )
    request.check()
    findings = selection.only(findings, {item.scan for item in scans})
    if args.dry_run:
        return print_plan(findings)
    if (code := process_all(args, findings, options)) == Exit.CRASH:
        return code
    with work_folder(args.out_dir, args.work_dir, request.work_key) as work:
        _run_workflow(args, plan_training(request, work)[0], work)
    _report(pd.DataFrame(open_bundle(args.model_out).manifest.metrics))
    logger.info("The model and its card are in %s.", args.model_out)
    return code


def _test(args: Namespace, findings: list[Finding], phenotypes: Phenotypes) -> Exit:
    from braingrade.training.external import check_class_order, score_predictions

    check_class_order(open_bundle(args.test_model), selection.labelling(args).classes)
    scans, options = (
        selection.labelled(args, findings, phenotypes),
        options_from(args, [args.test_model]),
    )
    findings = selection.only(findings, {item.scan for item in scans})
    if args.dry_run:
        return print_plan(findings)
    if (code := process_all(args, findings, options)) != Exit.CRASH:
        _report(
            score_predictions(
                open_bundle(args.test_model), scans, args.out_dir, selection.labelling(args).classes
            )
        )
        logger.info("The tables are in %s.", args.out_dir / "training")
    return code


def _fit_norms(args: Namespace, findings: list[Finding], phenotypes: Phenotypes) -> Exit:
    from braingrade.training.norms import check_controls, controls_of, write_norms

    controls = controls_of(
        selection.scans_of(findings),
        phenotypes,
        selection.labelling(args).column,
        selection.labelling(args).classes[0],
    )
    check_controls(controls, args.model_out)
    findings = selection.only(findings, set(controls))
    if args.dry_run:
        return print_plan(findings)
    if (code := process_all(args, findings, options_from(args, []))) != Exit.CRASH:
        logger.info(
            "Use these norms with --norms %s.", write_norms(controls, args.out_dir, args.model_out)
        )
    return code


def _run_workflow(args: Namespace, tasks: list[Task], work: Path) -> None:
    from nipype_workflows.engine import WorkerPlugin, configure, run_on_cluster
    from nipype_workflows.train import init_train_wf

    costs = {task.name: task.cost for task in tasks}
    workflow = init_train_wf(tasks=tasks, on_cluster=bool(args.plugin))
    # Kept after a failure, since it holds the logs of cluster jobs.
    folder = Path(tempfile.mkdtemp(prefix="nipype-", dir=work))
    with progress("Training", sum(costs.values())) as advance:

        def on_done(name: str) -> None:
            logger.debug("done: %s", name)
            advance(costs[name])

        configure(workflow, folder)
        if args.plugin:
            run_on_cluster(workflow, args.plugin, args.plugin_args, on_done)
        else:
            workflow.run(plugin=WorkerPlugin(plan_workers(args, len(tasks)), on_done))
    shutil.rmtree(folder)


def _report(metrics: pd.DataFrame) -> None:
    for row in metrics.to_dict("records"):
        if row["metric"] == "auc":
            logger.info("AUC of %s: %s", row["predictor"], interval(row))
