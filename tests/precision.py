"""Run networks in a chosen precision, whatever this machine would choose."""

import contextlib

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

PRODUCTS = {getattr(torch.ops.aten, name).default for name in ("convolution", "mm", "addmm", "bmm")}


class QuickBfloat16(TorchDispatchMode):
    """Sum products of bfloat16 values in float32 and round the result, as the hardware does.

    On a CPU without bfloat16, torch's own kernels take minutes for one scan.
    """

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in PRODUCTS and args[0].dtype == torch.bfloat16:
            widened = tree_map_only(torch.Tensor, torch.Tensor.float, args)
            return operation(*widened, **kwargs or {}).bfloat16()
        return operation(*args, **kwargs or {})


@contextlib.contextmanager
def computing_in(dtype):
    """Fails unless convolutions really gave ``dtype``."""
    seen, reduced = set(), dtype == torch.bfloat16

    def note(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d | torch.nn.Conv3d):
            seen.add(output.dtype)

    emulated = reduced and not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    with (
        pytest.MonkeyPatch.context() as patch,
        register_module_forward_hook(note),
        QuickBfloat16() if emulated else contextlib.nullcontext(),
    ):
        patch.setattr("braingrade.runtime.devices.has_bfloat16", lambda device: reduced)
        yield
    assert dtype in seen if reduced else seen == {dtype}
