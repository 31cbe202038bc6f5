"""The command line. It imports nothing heavy, so that --help is instant."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from bids_app.exits import MEANINGS, Exit
from braingrade import __version__
from braingrade.cohort.ages import MAX_AGE, parse_age
from braingrade.cohort.column_names import NO_COLUMN, role_named
from braingrade.cohort.image_names import is_image
from braingrade.cohort.scan import Scan
from braingrade.methods.registry import DEFAULT_METHOD, METHODS
from braingrade.runtime.errors import TableError
from braingrade.segmentation.shipped import BUNDLED_NORMS

# The options that belong to some levels only; elsewhere they would be ignored silently.
OPTIONS_OF = {
    ("participant",): ["model", "preprocess_only", "prevalence", "output_spaces", "atlas",
                       "reports_only", "age", "sex"],
    ("train",): ["model_out", "test_model", "method", "preset", "config", "folds", "hold_out",
                 "compare", "explainer_weights", "plugin", "plugin_args", "shift_norms"],
    ("group",): ["covariates", "analysis", "harmonize", "voxelwise", "permutations", "no_figures"],
    ("participant", "train"): ["dry_run", "preproc", "segmentation", "norms", "replace"],
    ("train", "group"): ["label_column", "classes", "site_column", "horizon_months", "exclude"],
}  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="braingrade",
        usage="%(prog)s BIDS_DIR OUT_DIR {participant,group,train} [options]",
        description="Find the signature of Alzheimer's disease in T1-weighted MRI. "
        "For research use only; not a medical device.",
        epilog=f"Exit codes: {'; '.join(f'{code} {text}' for code, text in MEANINGS.items())}.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "bids_dir",
        metavar="BIDS_DIR",
        type=path,
        help="a BIDS dataset, or a NIfTI or MGZ image, or a folder of such images",
    )
    add("out_dir", metavar="OUT_DIR", type=path, help="where the derivatives go")
    add(
        "level",
        choices=["participant", "group", "train"],
        help="process scans, sum up their results, or train a model",
    )
    add("--version", action="version", version=f"braingrade {__version__}")
    add("-v", "--verbose", action="count", default=0, help="show tracebacks and each training task")
    _add_selection(parser.add_argument_group("selecting scans").add_argument)
    _add_people(parser.add_argument_group("ages and other facts").add_argument)
    _add_processing(parser.add_argument_group("processing").add_argument)
    _add_training(parser.add_argument_group("train level").add_argument)
    _add_labels(parser.add_argument_group("train and group levels").add_argument)
    _add_group(parser.add_argument_group("group level").add_argument)
    _add_resources(parser.add_argument_group("resources").add_argument)
    return parser


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = build_parser()
    args = parser.parse_args(sys.argv[1:] if argv is None else argv)
    for levels, names in OPTIONS_OF.items():
        for name in names:
            if args.level not in levels and getattr(args, name) != parser.get_default(name):
                option = name.replace("_", "-")
                parser.error(f"--{option} belongs to the {' and '.join(levels)} level")
    if args.level == "train" and (args.model_out is None) == (args.test_model is None):
        parser.error("train needs either --model-out DIR or --test-model NAME_OR_DIR")
    if args.classes and len(args.classes) != 2 and (args.level == "train" or len(args.classes) < 2):
        parser.error(f"--classes takes two, or more at the group level, not {len(args.classes)}")
    if args.permutations and not args.voxelwise:
        parser.error("--permutations needs --voxelwise")
    if args.plugin and re.search(r"[^\w@%+=:,./-]", str(args.work_dir or args.out_dir)):
        parser.error("--plugin needs a work folder (-w) without spaces or brackets in its path")
    args.columns = _columns_by_role(parser, args.columns or [])
    # One image is a selection from the folder or dataset that it lies in.
    args.image = args.bids_dir if is_image(args.bids_dir.name) else None
    args.bids_dir = Scan(args.image).dataset if args.image else args.bids_dir
    return args


def _columns_by_role(parser: argparse.ArgumentParser, pairs: list[list[str]]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for role, name in pairs:
        if columns.setdefault(role, name) != name:
            parser.error(f"--columns gives {role} both {columns[role]} and {name}")
    return columns


Add = Callable[..., object]


def _add_selection(add: Add) -> None:
    many = {"nargs": "+", "action": "extend", "metavar": "LABEL"}
    add(
        "--participant-label",
        "--participant_label",
        **many,
        type=_label("sub-"),
        help="with or without sub-",
    )
    add(
        "--session-label",
        "--session_label",
        **many,
        type=_label("ses-"),
        help="with or without ses-",
    )
    add("--bids-filter-file", type=path, metavar="FILE", help='JSON such as {"t1w": {"run": 1}}')
    add(
        "--skip-bids-validation",
        "--skip_bids_validation",
        "--skip-bids-validator",
        "--skip_bids_validator",
        action="store_true",
        help="accept a folder without a valid dataset_description.json",
    )
    add("--dry-run", action="store_true", help="list each T1w file and what would be done with it")


def _add_people(add: Add) -> None:
    add("--age", type=age, metavar="YEARS", help="at the scan, for one person's scans")
    add("--sex", type=_sex, choices=["F", "M"], help="for one person's scans")
    add(
        "--labels",
        type=path,
        metavar="FILE",
        help="a TSV, CSV or xlsx, by participant or file name, that overrides the dataset's tables",
    )
    add(
        "--columns",
        nargs="+",
        action="extend",
        type=_role_and_column,
        metavar="ROLE=COLUMN",
        help="which column is which, as in participant_id=record_id age=AgeAtVisit sex=PTGENDER",
    )


def _add_processing(add: Add) -> None:
    add(
        "--model",
        nargs="+",
        action="extend",
        metavar="NAME_OR_DIR",
        help="oasis1grading and lifespan (the default), oasis1patchnet, or your own",
    )
    add(
        "--preproc", choices=["fast", "ants"], help="default: that of earlier results, or the model"
    )
    add("--preprocess-only", action="store_true", help="stop after the segmentation and volumes")
    many = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    add("--output-spaces", **many, help="TemplateFlow's, for the maps: MNI152NLin6Asym:res-2")
    add("--atlas", **many, help="TemplateFlow's, for grades: Schaefer2018:desc-100Parcels7Networks")
    add("--reports-only", action="store_true", help="only write the pages of finished scans again")
    add(
        "--prevalence",
        type=float,
        metavar="P",
        help="assumed by probabilities (that of earlier results, else 0.5)",
    )
    add(
        "--replace",
        action="store_true",
        help="allow a run to discard results that it will not make again",
    )
    add(
        "--segmentation",
        type=path,
        metavar="DIR",
        help="AssemblyNet or SLANT labels for the tables",
    )
    add(
        "--norms",
        type=norms_file,
        metavar="FILE",
        help="for volume_z: from train --method norms, or bundled",
    )


def _add_training(add: Add) -> None:
    add("--model-out", type=path, metavar="DIR", help="a new folder; its name is the model's")
    add("--test-model", metavar="NAME_OR_DIR", help="test this model on the labels; train nothing")
    add(
        "--method",
        choices=[*METHODS, "norms"],
        default=DEFAULT_METHOD,
        help=f"default: {DEFAULT_METHOD}",
    )
    add(
        "--shift-norms",
        action="store_true",
        help="with --method norms: move the bundled norms to your controls, in place of a new fit",
    )
    add("--preset", choices=["quick", "default", "paper"], default="default", help="the recipe")
    add("--config", type=path, metavar="FILE.toml", help="settings that change the preset")
    add("--explainer-weights", type=path, metavar="FILE", help="MedicalNet's, for patchnet")
    add("--folds", type=int, metavar="K", help="for cross-validation (5); 0 for none")
    add("--hold-out", choices=["person", "site"], help="what the folds hold out (person)")
    add(
        "--plugin", choices=["SLURM", "SGE", "PBS", "LSF"], help="submit each task as a cluster job"
    )
    add("--plugin-args", default="", metavar="TEXT", help="as in --plugin-args='--mem=8G -c 2'")
    add("--compare", action="store_true", help="compare features, edges and classifiers")


def _add_labels(add: Add) -> None:
    add(
        "--label-column",
        metavar="COLUMN",
        help="default: diagnosis; for group also a number, as mmse",
    )
    add(
        "--classes",
        nargs="+",
        metavar="CLASS",
        help="controls first (CN AD); 0=CN 1=AD gives names to values; group takes more than two",
    )
    add("--site-column", default="site", metavar="COLUMN", help="default: site")
    add(
        "--horizon-months",
        type=amount,
        default=36.0,
        metavar="N",
        help="for sMCI and pMCI (36)",
    )
    add("--exclude", nargs="+", action="extend", metavar="NAME_OR_FILE",
        help="participants or scans to leave out, or a list or table of them")  # fmt: skip


def _add_group(add: Add) -> None:
    add("--analysis", metavar="NAME", help="write group/NAME/, and leave other analyses alone")
    add("--covariates", nargs="*", metavar="COLUMN", help="of the statistics (age sex site)")
    add("--harmonize", action="store_true", help="add values from which ComBat took site effects")
    add("--voxelwise", action="store_true", help="test the grading maps, corrected by permutation")
    add("--permutations", type=count, metavar="N", help="for --voxelwise (5000)")
    add("--no-figures", action="store_true", help="skip the SVG and PNG figures")


def _add_resources(add: Add) -> None:
    add("--nprocs", "--n_cpus", type=count, metavar="N", help="cores in all (all allowed)")
    add("--omp-nthreads", type=count, metavar="N", help="threads for each worker")
    add("--mem-gb", type=amount, metavar="GB", help="memory in all; a worker needs 3 GB")
    add("--device", type=_device, default="auto", help="auto, cpu, cuda or cuda:N")
    add(
        "--seed",
        type=seed,
        default=0,
        help="for training and --voxelwise; predictions never vary (0)",
    )
    add("-w", "--work-dir", type=path, metavar="DIR", help="default: hidden folders within OUT_DIR")


def _label(prefix: str) -> Callable[[str], str]:
    return lambda text: text.removeprefix(prefix).rstrip("/")


def path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def norms_file(text: str) -> Path:
    return BUNDLED_NORMS if text == "bundled" else path(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def amount(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return float(text)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def age(text: str) -> float:
    try:
        return parse_age(text.strip())
    except TableError as error:
        raise argparse.ArgumentTypeError(f"expected years up to {MAX_AGE}, not {text!r}") from error


def _sex(text: str) -> str:
    from braingrade.cohort.sexes import parse_sex

    return parse_sex(text) or text


def _role_and_column(text: str) -> list[str]:
    role, _, name = (part.strip() for part in text.partition("="))
    if not (role and name):
        raise argparse.ArgumentTypeError(f"expected a pair such as age=AgeAtVisit, not {text!r}")
    return [role_named(role), NO_COLUMN if name.lower() == NO_COLUMN else name]


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, cuda or cuda:N, not {text!r}")
    return text
