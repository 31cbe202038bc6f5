"""The paper's ensemble: a whole U-Net for each location, or one U-Net for all of them."""

from collections.abc import Iterable
from functools import cache

import torch

from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import Ensemble
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.runtime import devices
from braingrade.runtime.devices import Batching, channels_last, reduced_precision

MEMBERS_AT_ONCE = {"cpu": 2, "cuda": 25}  # a CPU is fastest while the work fits its cache


class SeparateEnsemble(Ensemble):
    """The members' weights, stacked as ``(members, ...)`` in float16: 0.8 GB at full width."""

    def __init__(self, settings: GradingSettings, coverage: torch.Tensor) -> None:
        super().__init__(settings, coverage, step=2)
        self.members = 1 if settings.networks == "individual" else len(self.locations)
        self.names = {}
        for name, value in learned_state(_skeleton(settings.width, 1)).items():
            self.names[name] = name.replace(".", "_")
            stacked = torch.empty(self.members, *value.shape, dtype=torch.float16)
            self.register_buffer(self.names[name], stacked)

    def adopt(self, states: Iterable[dict[str, torch.Tensor]]) -> None:
        """Copy in the trained members' weights, in the order of ``self.locations``."""
        for member, state in zip(range(self.members), states, strict=True):
            for name, buffer in self.names.items():
                self.get_buffer(buffer)[member] = state[name]

    def grade_patches(self, scan: CoarseInput) -> torch.Tensor:
        patches = self.grid.extract(scan.image.to(self.alpha), self.locations)
        batching = Batching(MEMBERS_AT_ONCE[patches.device.type])

        def grade(part: slice) -> torch.Tensor:
            if self.members == 1:
                return self._run(patches[part, None], 0)[:, 0]
            return self._run(patches[None, part], part.start)[0]

        return torch.cat([*batching.map(grade, len(patches))])

    def _run(self, batch: torch.Tensor, first: int) -> torch.Tensor:
        count = batch.shape[1]
        state, kernel_type = (
            {},
            torch.bfloat16 if devices.has_bfloat16(batch.device) else torch.float32,
        )
        for name, buffer in self.names.items():
            joined = self.get_buffer(buffer)[first : first + count].flatten(0, 1)
            is_kernel = joined.ndim == 5
            state[name] = (
                joined.to(kernel_type, memory_format=torch.channels_last_3d)
                if is_kernel
                else joined.float()
            )
        network = _skeleton(self.settings.width, count)
        with reduced_precision(batch.device):
            grades: torch.Tensor = torch.func.functional_call(network, state, channels_last(batch))
        return grades


@cache
def _skeleton(width: int, members: int) -> UNet:
    with torch.device("meta"):
        return UNet(width, members).eval()
