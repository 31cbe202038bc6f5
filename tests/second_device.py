"""A stand-in for a GPU. It computes on the CPU, but refuses what CUDA would refuse.

A tensor is on it if its storage is marked, so views and parameters follow by themselves.
"""

import contextlib

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from braingrade.imaging import masking
from braingrade.methods.loading import load_model
from braingrade.runtime import devices
from braingrade.segmentation.stored import load_segmenter

CARD = torch.device("cuda")
INDEXING = {"__getitem__", "__setitem__"}
MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
NEEDS_CPU = {"numpy", "__array__"}


def on_card(tensor):
    return not tensor.is_sparse and getattr(tensor.untyped_storage(), "on_card", False)


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        if not tensor.is_sparse:
            tensor.untyped_storage().on_card = True
    return result


class SecondDevice(TorchFunctionMode):
    def __init__(self, room=float("inf")):
        super().__init__()
        self.room, self.operations = room, 0  # the room is for one tensor, in bytes

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self._attribute(function, args)
        if name in ("to", "cpu", "type_as"):
            return self._move(name, args, kwargs)
        given = tensors_in(args, kwargs)
        there = [on_card(each) for each in given]
        if any(there):
            self._check(name, args, given, there)
        asked = kwargs.get("device")
        if asked is not None:
            kwargs["device"] = "cpu" if name != "_parse_to" else asked
        result = function(*args, **kwargs)
        if name in MAY_MIX or not (any(there) if asked is None else "cuda" in str(asked)):
            return result
        if name in ("as_tensor", "asarray") and not any(there):
            result = result.clone()
        return self._placed(result)

    def _placed(self, result):
        self.operations += 1
        if any(each.numel() * each.element_size() > self.room for each in tensors_in(result)):
            raise torch.OutOfMemoryError("the stand-in is full")
        return marked(result)

    def _attribute(self, function, args):
        name, result = getattr(function.__self__, "__name__", ""), function(*args)
        if function.__name__ == "__set__" or not on_card(args[0]):
            return result
        return {"device": CARD, "is_cuda": True, "is_cpu": False}.get(name, marked(result))

    def _move(self, name, args, kwargs):
        tensor, *how = args
        how = ["cpu"] if name == "cpu" else how
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*how, **kwargs)
        wanted = on_card(tensor) if device is None else device.type == "cuda"
        if how and isinstance(how[0], torch.Tensor):
            wanted = on_card(how[0])
        copy |= wanted != on_card(tensor)
        result = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._placed(result) if wanted else result

    def _check(self, name, args, given, there):
        if name in NEEDS_CPU:
            raise TypeError("can't convert a tensor on the second device to numpy")
        is_weighted_count = name == "bincount" and len(given) > 1
        if is_weighted_count or ("max_pool3d" in name and args[0].requires_grad):
            raise RuntimeError(f"{name} is not repeatable on a GPU")
        if name in INDEXING and on_card(args[0]):  # indices, and values put in, may be on the CPU
            return
        is_slice_copy = name == "__setitem__" and not any(map(on_card, tensors_in(args[1])))
        mixed = any(each.dim() > 0 and not on for each, on in zip(given, there, strict=True))
        if mixed and name not in MAY_MIX and not is_slice_copy:
            raise RuntimeError(f"{name} got tensors on two devices")


@contextlib.contextmanager
def second_device(room=float("inf")):
    """Within it, the device ``cuda`` is the stand-in."""
    with pytest.MonkeyPatch.context() as patch, SecondDevice(room) as device:
        patch.setattr(devices, "gpu_problem", lambda name: None)
        patch.setattr(devices, "_make_repeatable", lambda: None)
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 0))
        patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
        try:
            yield device
        finally:
            for cache in (load_model, load_segmenter, masking._network):
                cache.cache_clear()
