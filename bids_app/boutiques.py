"""Print the Boutiques descriptor, made from the parser: ``python -m bids_app.boutiques``."""

import argparse
import json
from typing import Any

from bids_app import parser as command_line
from bids_app.exits import MEANINGS, Exit
from bids_app.resources import WORKER_GB
from braingrade import __version__

# Paths that need not exist yet. Boutiques would look for a File before it starts.
MADE_BY_US = {"out_dir", "model_out", "work_dir"}
NOT_INPUTS = {"help", "version"}
# The names by which launchers of BIDS Apps know the three arguments.
CONVENTIONAL = {"out_dir": "output_dir", "level": "analysis_level"}


def descriptor() -> dict[str, Any]:
    parser = command_line.build_parser()
    inputs = [_input(action) for action in parser._actions if action.dest not in NOT_INPUTS]
    return {
        "name": parser.prog,
        "description": parser.description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(each["value-key"] for each in inputs)]),
        "container-image": {"type": "docker", "image": f"{parser.prog}:{__version__}"},
        "shell": "/bin/bash",  # the default is a login shell, which resets the environment
        "inputs": inputs,
        "output-files": [
            {"id": "derivatives", "name": "Derivatives", "path-template": "[OUTPUT_DIR]"}
        ],
        "error-codes": [
            {"code": int(code), "description": text}
            for code, text in MEANINGS.items()
            if code != Exit.DONE
        ],
        "suggested-resources": {"cpu-cores": 1, "ram": WORKER_GB, "walltime-estimate": 600},
        "tags": {"domain": ["neuroinformatics", "mri"], "application-type": "bids"},
    }


def _input(action: argparse.Action) -> dict[str, Any]:
    name = CONVENTIONAL.get(action.dest, action.dest)
    described: dict[str, Any] = {
        "id": name,
        "name": name.replace("_", " "),
        "description": action.help,
        "value-key": f"[{name.upper()}]",
        "optional": bool(action.option_strings),
    } | _kind(action)
    if action.option_strings:
        described["command-line-flag"] = next(s for s in action.option_strings if s[:2] == "--")
    if action.choices:
        described["value-choices"] = list(action.choices)
    if action.nargs not in (None, 0):
        described["list"] = True
        if isinstance(action.nargs, int):
            described |= dict.fromkeys(["min-list-entries", "max-list-entries"], action.nargs)
    return described


def _kind(action: argparse.Action) -> dict[str, Any]:
    if action.nargs == 0:
        return {"type": "Flag"}
    if action.type in (int, command_line.count, command_line.seed):
        return {"type": "Number", "integer": True}
    if action.type in (float, command_line.amount, command_line.age):
        return {"type": "Number"}
    is_file = (
        action.type in (command_line.path, command_line.norms_file)
        and action.dest not in MADE_BY_US
    )
    return {"type": "File" if is_file else "String"}


if __name__ == "__main__":
    print(json.dumps(descriptor(), indent=2))
