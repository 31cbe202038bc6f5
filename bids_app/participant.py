"""The participant level."""

from argparse import Namespace

from bids_app.batch import options_from, print_plan, process_all
from bids_app.discovery import find_scans
from bids_app.exits import Exit
from braingrade.bundles import DEFAULT_MODEL
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.derivatives.dataset import check_output_folder


def run(args: Namespace) -> Exit:
    findings = find_scans(args, Phenotypes(args.bids_dir))
    check_output_folder(args.out_dir, args.bids_dir)
    options = options_from(args, [] if args.preprocess_only else args.model or [DEFAULT_MODEL])
    return print_plan(findings) if args.dry_run else process_all(args, findings, options)
