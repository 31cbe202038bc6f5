"""Simulated heads, made from the template. They are for demos and tests, never for accuracy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from braingrade.derivatives.images import write_image
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import (
    HALF_GRID,
    WORKING_GRID,
    Affine,
    Grid,
    Volume,
    every,
    grid_points,
    transform_points,
)
from braingrade.imaging.resampling import double, resample, sample
from braingrade.imaging.template import template, template_brain
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import read_json, write_bytes, write_json

DEMO_NAME = "Simulated heads for the braingrade demo"
TEMPORAL_HORN_MM, VENTRICLE_MM = (32, -17, -15), (12, -12, 22)


@dataclass(frozen=True)
class SimulatedPerson:
    age: int
    sex: str
    atrophy: tuple[float, float]  # left and right, from 0 to 1
    seed: int


DEMO_PEOPLE = {
    "sim01": SimulatedPerson(66, "F", (0.0, 0.0), seed=1),
    "sim02": SimulatedPerson(72, "M", (0.4, 0.4), seed=2),
    "sim03": SimulatedPerson(74, "F", (1.0, 1.0), seed=3),
}


def write_demo(folder: Path) -> None:
    description = folder / "dataset_description.json"
    if any(folder.glob("*")) and read_json(description).get("Name") != DEMO_NAME:
        raise SettingsError(f"{folder} is not empty. Name a new folder for the demo.")
    write_json(description, {"Name": DEMO_NAME, "BIDSVersion": "1.10.0", "DatasetType": "raw"})
    write_bytes(
        folder / "README", b"Simulated from the MNI152 template. These are not real people.\n"
    )
    rows = [f"sub-{label}\t{person.age}\t{person.sex}\n" for label, person in DEMO_PEOPLE.items()]
    write_bytes(
        folder / "participants.tsv", "".join(["participant_id\tage\tsex\n", *rows]).encode()
    )
    for label, person in DEMO_PEOPLE.items():
        head, _ = simulate_head(person)
        path = folder / f"sub-{label}/anat/sub-{label}_T1w.nii.gz"
        write_image(path, head.data.short(), {"Description": "Simulated"}, head.affine)


def simulate_head(person: SimulatedPerson, voxel_mm: float = 1.2) -> tuple[Volume, Affine]:
    """A tilted head with bias and noise, and the true map from the template to it."""
    rng = np.random.default_rng(person.seed)
    to_native = np.eye(4)
    rotation = Rotation.from_rotvec(rng.normal(0, 5, 3), degrees=True).as_matrix()
    to_native[:3] = np.c_[rotation * rng.uniform(0.88, 0.95, 3), rng.normal(0, 3, 3)]
    field_of_view = np.diag([200.0, 240.0, 210.0, 1.0])
    field_of_view[:3, 3] = (0, -16, 5)
    grid = Grid((1, 1, 1), field_of_view).resize(
        [round(mm / voxel_mm) for mm in field_of_view.diagonal()[:3]]
    )
    image = resample(
        Volume(_anatomy(person.atrophy), WORKING_GRID.affine), grid, np.linalg.inv(to_native)
    )
    image *= 1 + grid_points(grid) @ torch.from_numpy(rng.normal(0, 6e-4, 3)).float()
    noise = torch.from_numpy(rng.standard_normal(grid.shape, dtype=np.float32))
    return Volume((600 * image + 10 * noise).abs().round(), grid.affine), to_native


def _anatomy(atrophy: tuple[float, float]) -> torch.Tensor:
    """The template's brain with CSF, skull and scalp around it."""
    depth = double(gaussian(every(template_brain(), 2).float(), 3.5))
    shells = np.interp(
        depth, [0, 0.01, 0.02, 0.06, 0.1, 0.25, 0.35], [0, 0, 0.8, 0.8, 0.08, 0.08, 0.2]
    )
    head = template().where(template_brain(), torch.from_numpy(shells).float())
    points = grid_points(HALF_GRID)
    shift = torch.zeros_like(points)
    for side, severity in zip((-1, 1), atrophy, strict=True):
        for centre, reach in ((TEMPORAL_HORN_MM, 7), (VENTRICLE_MM, 16)):
            offset = points - torch.tensor(centre) * torch.tensor([side, 1, 1])
            shift -= (
                0.7
                * severity
                * offset
                * (-0.5 * (offset / reach).square().sum(-1, keepdim=True)).exp()
            )
    sources = double((points + shift).movedim(-1, 0)).flatten(1).T
    head = sample(head[None], WORKING_GRID, sources).view(WORKING_GRID.shape)
    return head * (1 - _horns(atrophy))


def _horns(atrophy: tuple[float, float]) -> torch.Tensor:
    """The template's temporal horns are too thin to be stretched, so wide ones are drawn."""
    horns = torch.zeros(WORKING_GRID.shape)
    for side, severity in zip((-1, 1), atrophy, strict=True):
        to_unit = np.eye(4)
        to_unit[:3, :3] = Rotation.from_euler("x", -28, degrees=True).as_matrix().T / [
            [6],
            [18],
            [4.5],
        ]
        to_unit[:3, 3] = -to_unit[:3, :3] @ (np.array(TEMPORAL_HORN_MM) * [side, 1, 1])
        distance = transform_points(to_unit, grid_points(WORKING_GRID)).norm(dim=-1)
        horns += 0.65 * (5 * (severity - distance)).clamp(0, 1)
    return horns
