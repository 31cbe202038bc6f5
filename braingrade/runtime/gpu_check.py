"""Whether a GPU can be used, and if not, what is wrong. torch is imported only when needed."""

import os
from functools import cache
from pathlib import Path

DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # Linux, and WSL
HOST_CARDS = Path("/proc/driver/nvidia/gpus")
VISIBLE = "CUDA_VISIBLE_DEVICES"
NO_DRIVER = "there is no NVIDIA driver here (a container needs --nv or --gpus)"
TOLERANCE = 0.01  # of the answer's size; convolutions on a GPU may round to 10 bits


def has_driver() -> bool:
    return any(map(Path.exists, DRIVERS))


def gpu_is_offered() -> bool:
    """False on a machine without one, and in a job that was given none."""
    return has_driver() and os.environ.get(VISIBLE) not in ("", "-1", "NoDevFiles")


@cache
def gpu_problem(name: str) -> str | None:
    """What keeps ``cuda`` or ``cuda:N`` from starting and giving the CPU's answer."""
    import torch

    if not has_driver():
        return NO_DRIVER
    if torch.version.cuda is None:
        return "this is the CPU build of torch (install afresh with TORCH=cu126 or TORCH=cu132)"
    # The count comes from the driver's tools, which see cards that torch cannot start.
    count, index = torch.cuda.device_count(), torch.device(name).index
    if (index or 0) >= count:
        return f"torch sees {count} GPU(s)"
    if index is None and _may_see_others_cards(count):
        return (
            f"the container sees all {count} of the host's cards, and not which of them are this "
            f"job's (give Apptainer --env {VISIBLE}=${VISIBLE}, or list the cards)"
        )
    try:
        return _wrong_answer(name)
    except (RuntimeError, AssertionError) as error:
        return (
            f"it does not start with torch's build for CUDA {torch.version.cuda} "
            f"({str(error).strip().splitlines()[0]}). An older driver or card needs the build for "
            "CUDA 12.6"
        )


def _may_see_others_cards(count: int) -> bool:
    """``--cleanenv`` drops the variable by which a scheduler tells a job its cards."""
    contained = {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & os.environ.keys()
    unconfined = count == len(list(HOST_CARDS.glob("*")))
    return bool(contained) and VISIBLE not in os.environ and count > 1 and unconfined


def _wrong_answer(name: str) -> str | None:
    """A convolution and a product of matrices, which between them use cuDNN and cuBLAS."""
    import torch

    def compute(image: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        features = torch.nn.functional.conv3d(image, kernel).flatten(2)[0]
        return (features @ features.T).cpu()

    generator = torch.Generator().manual_seed(0)
    shapes = (1, 8, 12, 12, 12), (8, 8, 3, 3, 3)
    inputs = [torch.randn(shape, generator=generator) for shape in shapes]
    expected, found = compute(*inputs), compute(*(each.to(name) for each in inputs))
    error = float((found - expected).norm() / expected.norm())
    return None if error < TOLERANCE else f"its answer to a test is {error:.0%} from the CPU's"
