"""An atlas's names, where TemplateFlow holds them under another template."""

import os
import subprocess
import sys

FIND = "from braingrade.spaces.catalogue import *; print(find_atlas('HOCPA:desc-th25').names.name)"


def test_names_come_from_another_mni_template(tmp_path):
    files = {
        "MNI152NLin2009cAsym": ["res-01_T1w.nii.gz", "res-01_atlas-HOCPA_desc-th25_dseg.nii.gz"],
        "MNI152NLin6Asym": ["atlas-HOCPA_dseg.tsv", "atlas-HOCPAL_dseg.tsv"],
        "fsaverage": ["atlas-HOCPA_desc-th25_dseg.tsv"],
    }
    for template, names in files.items():
        (tmp_path / f"tpl-{template}").mkdir()
        for name in names:
            (tmp_path / f"tpl-{template}/tpl-{template}_{name}").write_text("fetched")
    # TemplateFlow reads its home once, on import.
    environment = os.environ | {"TEMPLATEFLOW_HOME": str(tmp_path)}
    found = subprocess.check_output([sys.executable, "-c", FIND], env=environment, text=True)
    assert found.strip() == "tpl-MNI152NLin6Asym_atlas-HOCPA_dseg.tsv"
