"""The train level: train a model, test one, or fit norms."""

import contextlib
import logging
from argparse import Namespace

import pandas as pd

from bids_app import selection
from bids_app.batch import options_from
from bids_app.demographics import phenotypes_from
from bids_app.discovery import find_scans
from bids_app.exits import Exit
from bids_app.runner import CommandRunner, Stopped
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.dataset import check_output_folder
from braingrade.derivatives.ratings import rejected
from braingrade.methods.bundles import open_bundle
from braingrade.participant.choices import as_recorded
from braingrade.reports.numbers import interval
from braingrade.runtime.errors import SettingsError
from braingrade.training.config import load_config

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    if args.shift_norms and args.method != "norms":
        raise SettingsError("--shift-norms goes with --method norms.")
    phenotypes = phenotypes_from(args)
    findings = selection.without_excluded(find_scans(args, phenotypes), args.exclude, args.columns)
    check_output_folder(args.out_dir, args.bids_dir)
    action = _test if args.test_model else _fit_norms if args.method == "norms" else _train
    runner = CommandRunner(args, findings)
    with contextlib.suppress(Stopped):
        action(args, runner, phenotypes)
    return runner.exit_code


def _train(args: Namespace, runner: CommandRunner, phenotypes: Phenotypes) -> None:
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
    scans = selection.labelled(args, runner.findings, phenotypes)
    from braingrade.training.train import Request, run_training

    classes, options = selection.labelling(args).classes, options_from(args, [])
    request = Request(scans, classes, args.out_dir, args.model_out, config, options)
    _report(pd.DataFrame(run_training(request, runner, args.work_dir).manifest.metrics))
    logger.info("The model and its card are in %s.", args.model_out)


def _test(args: Namespace, runner: CommandRunner, phenotypes: Phenotypes) -> None:
    from braingrade.training.external_test import check_class_order, run_test

    check_class_order(open_bundle(args.test_model), selection.labelling(args).classes)
    options = options_from(args, [args.test_model])
    scans = selection.labelled(args, runner.findings, phenotypes)
    _report(run_test(scans, selection.labelling(args).classes, args.out_dir, options, runner))
    logger.info("The tables are in %s.", args.out_dir / "training")


def _fit_norms(args: Namespace, runner: CommandRunner, phenotypes: Phenotypes) -> None:
    from braingrade.training.control_norms import check_controls, controls_of, write_norms

    labelling, scans = selection.labelling(args), selection.scans_of(runner.findings)
    controls = controls_of(scans, phenotypes, labelling.column, labelling.values[0])
    gone = rejected(args.out_dir, controls)
    controls = [scan for scan in controls if scan.source not in gone]
    recorded = [as_recorded(scan, args.out_dir) for scan in controls]
    check_controls(recorded, args.model_out, shift=args.shift_norms)
    runner.process(controls, args.out_dir, options_from(args, []))
    norms = write_norms(controls, args.out_dir, args.model_out, shift=args.shift_norms)
    logger.info("Use these norms with --norms %s.", norms)


def _report(metrics: pd.DataFrame) -> None:
    for row in metrics.to_dict("records"):
        if row["metric"] == "auc":
            logger.info("AUC of %s: %s", row["predictor"], interval(row))
