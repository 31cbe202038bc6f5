"""Derivatives with chosen values, for the group level. No image is behind them."""

import json

import numpy as np
import pandas as pd
import torch
from scipy.special import logit

from braingrade.derivatives.images import write_image
from braingrade.segmentation.labels import NAMES

SHA = "a" * 64
MNI = "space-MNI152NLin2009aSym"
GRADED_BOX = np.s_[60:70, 100:110, 70:80]
COMMON = {"Description": "", "Sources": [], "InputHash": "", "Quality": {}}
PREPROCESSING = COMMON | {
    "SkullStripped": False,
    "SourceWasRegistered": False,
    "SourceVoxelMm": 1,
    "Preprocessing": "fast",
    "SourceSha256": "",
    "SourceFingerprint": "",
}
SEGMENTATION = COMMON | {"Segmenter": "s" * 64, "TemplateVolumesMm3": [], "ShownWhole": [],
                         "NativeScale": 1, "GivenSha256": None}  # fmt: skip
VOLUMES = {"Sources": [], "CavityVolumeMm3": None, "NormsSha256": "", "Age": None, "Sex": None}
MODEL = COMMON | {
    "Method": "grading",
    "Classes": ["CN", "AD"],
    "Prediction": {"model": "m", "model_sha256": SHA, "in_training": "unknown", "notes": []},
    "ScanHash": "",
    "Model": {"People": [8, 8], "Ages": None, "Tested": None, "AgeAloneAuc": None},
}


class Results:
    def __init__(self, out, people=None):
        self.out, self._maps = out, {}
        self.ages = {} if people is None else people.set_index("participant_id")["age"]
        out.mkdir(parents=True, exist_ok=True)
        description = {"GeneratedBy": [{"Name": "braingrade"}]}
        (out / "dataset_description.json").write_text(json.dumps(description))

    def add(self, stem, volumes, *models, status="pass", reasons=(), dataset="Simulated", **more):
        """Each model is a predictions row, with ``grades`` and the ``level`` of its map.

        ``more`` may give the ``recipe`` of preprocessing, and ``measures`` of quality.
        """
        folder = self.out.joinpath(*stem.split("_")[:2], "anat")
        folder.mkdir(parents=True, exist_ok=True)
        source = (folder / f"{stem}_T1w.nii.gz").relative_to(self.out).as_posix()

        def write(ending, content):
            path = folder / f"{stem}_{ending}"
            if isinstance(content, dict):
                path.write_text(json.dumps(content))
            else:
                content.to_csv(path, sep="\t", index=False, na_rep="n/a")

        verdict = {"Status": status, "Reasons": list(reasons), "Source": source}
        write("qc.json", verdict | more.get("measures", {}))
        common = {"model": "m", "model_sha256": SHA, "in_training": "unknown", "qc": status}
        common |= {
            "probability": np.nan,
            "classifier": None,
            "age": self.ages.get(stem.split("_")[0]),
        }
        rows = pd.DataFrame([common | model for model in models or [{}]])
        if models or status == "fail":
            write("predictions.tsv", rows[[*common]].round(4))
        if status == "fail":
            return
        names = pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values()})
        shares = 100 * volumes / volumes.sum()
        write(
            "seg-braincolor_morph.tsv",
            names.assign(volume_mm3=volumes, volume_pct_icc=shares, volume_z=np.nan),
        )
        write("seg-braincolor_morph.json", VOLUMES)
        write(f"{MNI}_seg-braincolor_dseg.json", SEGMENTATION)
        origin = {"SourceDataset": dataset, "Preprocessing": more.get("recipe", "fast")}
        write(f"{MNI}_desc-preproc_T1w.json", PREPROCESSING | origin)
        for name, model in zip(rows["model"], models, strict=False):
            grades = names.assign(grade=model["grades"], coverage=1)
            write(f"seg-braincolor_desc-{name}_grades.tsv", grades)
            stored = dict(MODEL)
            stored["Prevalence"] = model.get("prevalence", 0.5)
            log_odds = logit(model["probability"]) - logit(stored["Prevalence"])
            stored["LogOdds"] = None if np.isnan(log_odds) else log_odds
            write(f"{MNI}_desc-{name}_statmap.json", stored)
            path = folder / f"{stem}_{MNI}_desc-{name}_statmap.nii.gz"
            path.hardlink_to(self._map(model.get("level", 0)))

    def _map(self, level):
        if level not in self._maps:
            values = torch.full((181, 217, 181), torch.nan)
            values[GRADED_BOX] = level
            self._maps[level] = self.out.parent / f"level{len(self._maps)}.nii.gz"
            write_image(self._maps[level], values, {})
        return self._maps[level]
