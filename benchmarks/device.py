"""Check and time a GPU against the CPU: python -m benchmarks.device

It needs only torch, numpy and scipy, and a folder of inputs: a simulated head, the template and
the weights. A full install writes that folder on its first run; copy it to a bare machine with
the checkout. The exit code is 1 if any result disagrees.
"""

import argparse
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.plain_unet import plain_forward
from braingrade.imaging import masking, template
from braingrade.imaging.geometry import Volume
from braingrade.imaging.preprocessing import preprocess
from braingrade.methods.grading.model import GradingModel
from braingrade.methods.grading.settings import PRESETS
from braingrade.methods.grading.unets.separate import SeparateEnsemble
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.inputs.coarse import CoarseInput, coarse_input
from braingrade.methods.registry import METHODS
from braingrade.runtime import devices
from braingrade.runtime.overrides import updated
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS, structure_means
from braingrade.segmentation.network import SegmentationNetwork
from braingrade.segmentation.segmenter import segment

TOLERANCE = 0.02
MODELS = ("oasis1grading", "oasis1patchnet")


def write_inputs(folder: Path) -> None:
    from braingrade.methods import bundles
    from braingrade.runtime.weights import load_mask, load_tensors
    from braingrade.segmentation.stored import load_segmenter
    from braingrade.simulation import DEMO_PEOPLE, simulate_head

    head = simulate_head(DEMO_PEOPLE["sim03"], voxel_mm=1.0)[0]
    content = {
        "head": (head.data, torch.from_numpy(head.affine)),
        "templates": {kind: template.template(kind) for kind in ("t1", "gm", "wm")},
        "segmenter": load_segmenter(bundles.BUNDLED_SEGMENTER, devices.CPU).network.state_dict(),
    }
    for name in MODELS:
        bundle = bundles.open_bundle(name)
        content[name] = (
            json.loads((bundle.folder / bundles.MANIFEST).read_text()),
            load_mask(bundle.folder / bundles.COVERAGE),
            load_tensors(bundle.folder / bundles.WEIGHTS),
        )
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(masking.network_path(), folder / "mask.pt")
    torch.save(content, folder / "inputs.pt")


def read_inputs(folder: Path) -> dict[str, Any]:
    inputs = torch.load(folder / "inputs.pt", weights_only=True)
    template.read_template = inputs["templates"].__getitem__
    masking.network_path = lambda: str(folder / "mask.pt")
    return inputs


def clocked(title: str, work: Callable[[], Any], device: torch.device) -> tuple[Any, float]:
    """The result, and the median seconds of the runs after the first."""
    seconds = []
    for _ in range(6 if device.type == "cuda" else 2):
        start, result = time.perf_counter(), work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    print(f"{title} on {device}: {1000 * (median := statistics.median(seconds[1:])):.0f} ms")
    return result, median


def pipeline(inputs: dict[str, Any], device: torch.device) -> tuple[dict[str, Any], CoarseInput]:
    """The bundled models' results, and the whole brain as input for the paper's ensemble."""
    head = Volume(inputs["head"][0].to(device), inputs["head"][1].numpy())
    scan = clocked("Masking, registration and intensities", lambda: preprocess(head), device)[0][0]
    network = SegmentationNetwork().eval()
    network.load_state_dict(inputs["segmenter"])
    network.to(device, memory_format=torch.channels_last_3d)
    segmented = clocked(
        "Segmentation",
        lambda: segment(network, scan.image, scan.coverage, scan.voxel_mm),
        device,
    )[0]
    labels, volumes = segmented.labels, segmented.template_mm3
    found = {"log volumes of the hippocampi": volumes[[LABELS.index(n) for n in HIPPOCAMPI]].log()}
    for name in MODELS:
        manifest, coverage, weights = inputs[name]
        method = METHODS[manifest["method"]]
        settings = updated(method.presets["default"], manifest["settings"])
        model: GradingModel = method.load_model(settings, coverage, weights, device)

        def assess(model: GradingModel = model, seen: torch.Tensor = coverage) -> Any:
            return model.assess(vars(coarse_input(scan.image, labels, seen.to(device))), 74)

        assessment = clocked(name, assess, device)[0]
        assert scan.image.device == labels.device == assessment.working_map(labels).device
        found[f"{name} probability"] = torch.tensor([*assessment.log_odds.values()]).sigmoid()
        if assessment.structure_grades is not None:
            found[f"{name} grades"] = assessment.structure_grades[model.nodes.cpu()]
    return found, coarse_input(scan.image, labels, scan.coverage)


def paper_ensemble(scan: CoarseInput, device: torch.device) -> dict[str, float]:
    """Time 125 U-Nets with random weights beside a plain float32 loop."""
    torch.manual_seed(0)
    ensemble = SeparateEnsemble(PRESETS["paper"], torch.ones(181, 217, 181, dtype=torch.bool))
    patches = ensemble.grid.extract(scan.image.float(), ensemble.locations)[:, None, None]
    networks = [_settled_unet(patches[len(patches) // 2].to(device)) for _ in patches]
    ensemble.adopt(map(learned_state, networks))
    ensemble.to(device)

    def plain(networks: list[UNet], where: torch.device) -> torch.Tensor:
        pairs = zip(networks, patches.to(where), strict=True)
        graded = torch.cat([plain_forward(network, patch)[0] for network, patch in pairs])
        return ensemble.grid.fuse(graded, ensemble.locations, ensemble.alpha)

    ours, seconds = clocked("125 U-Nets", lambda: ensemble.grade(scan), device)
    expected, plain_seconds = clocked("A plain loop", lambda: plain(networks, device), device)
    print(f"That is {plain_seconds / seconds:.1f} times faster.")
    if device.type == "cuda":
        expected = plain([network.cpu() for network in networks], devices.CPU)
    a, b = (structure_means(grades, scan.labels) for grades in (ours, expected))
    return {"125 U-Nets' grades": float((a - b).nan_to_num().abs().max())}


def _settled_unet(patch: torch.Tensor) -> UNet:
    """With batch statistics of a real patch, so that its grades spread as trained ones do."""
    network = UNet(PRESETS["paper"].width).to(patch.device)
    for module in network.modules():
        module.momentum = 1.0
    with devices.reduced_precision(patch.device):
        network(devices.channels_last(patch))
    return network.half().float().eval()


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--inputs", type=Path, default=Path("build/device-inputs"))
    parser.add_argument("--float32", action="store_true", help="as on hardware without bfloat16")
    args = parser.parse_args()
    if args.float32:
        devices.has_bfloat16 = lambda device: False
    if not (args.inputs / "inputs.pt").exists():
        write_inputs(args.inputs)
    inputs, device = read_inputs(args.inputs), devices.choose_device(args.device)
    expected, scan = pipeline(inputs, devices.CPU)
    gaps = {}
    if device.type == "cuda":
        print(torch.cuda.get_device_name(device))
        found = pipeline(inputs, device)[0]
        gaps = {name: float((found[name] - expected[name]).abs().max()) for name in expected}
        scan = CoarseInput(**{name: value.to(device) for name, value in vars(scan).items()})
    for name, gap in (gaps := gaps | paper_ensemble(scan, device)).items():
        print(f"Largest difference from the CPU's in {name}: {gap:.4f}")
    return int(not all(gap <= TOLERANCE for gap in gaps.values()))


if __name__ == "__main__":
    sys.exit(main())
