"""A user's MedicalNet checkpoint, from which the explainer can start."""

import pickle
from pathlib import Path
from typing import Any

import torch

from braingrade.methods.patchnet.patch_selection.resnet import ResNet
from braingrade.methods.protocol import Tensors
from braingrade.runtime.errors import SettingsError

HEADS = ("conv_seg.", "fc.", "output.")  # output layers for other tasks, which are dropped
UNREADABLE = (OSError, EOFError, RuntimeError, KeyError, ValueError, pickle.UnpicklingError)


def read_checkpoint(path: Path) -> tuple[dict[str, Any], Tensors]:
    """The explainer's settings that fit the checkpoint, and its tensors. No code in it runs."""
    tensors = _tensors(path)
    if "conv1.weight" not in tensors:
        raise _wrong_shape(path, "it has no conv1.weight")
    kind = "resnet18" if "layer1.1.conv1.weight" in tensors else "resnet10"
    width = max(len(torch.atleast_1d(tensors["conv1.weight"])), 1)
    with torch.device("meta"):
        expected = _body(ResNet(kind, width).state_dict())
    for name in {**expected, **tensors}:
        found, wanted = (
            tuple(t[name].shape) if name in t else "absent" for t in (tensors, expected)
        )
        if found != wanted:
            raise _wrong_shape(path, f"{name} is {found}, where a {kind} has it {wanted}")
    return {"explainer": kind, "explainer_width": width}, tensors


def _tensors(path: Path) -> Tensors:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE as error:
        raise SettingsError(
            f"{path} is missing, damaged, or holds more than tensors ({type(error).__name__})."
        ) from error
    content = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(content, dict):
        raise _wrong_shape(path, "it holds no named tensors")
    named = {str(name).removeprefix("module."): value for name, value in content.items()}
    return _body({name: value for name, value in named.items() if torch.is_tensor(value)})


def _body(tensors: Tensors) -> Tensors:
    return {
        name: value
        for name, value in tensors.items()
        if not name.startswith(HEADS) and not name.endswith("num_batches_tracked")
    }


def _wrong_shape(path: Path, cause: str) -> SettingsError:
    return SettingsError(f"{path} is not a MedicalNet ResNet-10 or ResNet-18: {cause}.")
