"""Sidecars as typed records, against JSON that is written out here."""

import json
import pickle

import pytest

from braingrade import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import QualityRecord, VolumesRecord, fields_of, passed_qc
from braingrade.runtime.errors import DamagedOutputError
from tests.helpers import anat

VOLUMES = {"Sources": ["bids:a:b"], "CavityVolumeMm3": 1_500_000, "NormsSha256": "abc",
           "Age": 70.5, "Sex": None}  # fmt: skip
VERDICT = {"Status": "warn", "Reasons": ["Noisy."], "Source": "sub-01/anat/sub-01_T1w.nii.gz",
           "RelativeNoise": 0.25, "CavityMl": None}  # fmt: skip
DAMAGES = {
    "empty": lambda content: b"",
    "cut short": lambda content: json.dumps(content).encode()[:-9],
    "zeroed": lambda content: bytes(64),
    "not UTF-8": lambda content: json.dumps(content).encode().replace(b'["', b'["\xff'),
    "no object": lambda content: json.dumps([content]).encode(),
    "a field missing": lambda content: json.dumps(dict([*content.items()][1:])).encode(),
    "wrong types": lambda content: json.dumps(dict.fromkeys(content, "text")).encode(),
}


@pytest.fixture
def files(tmp_path):
    files = ScanFiles.of(tmp_path, Scan(anat(tmp_path / "in", "01")))
    files.folder.mkdir(parents=True)
    return files


@pytest.fixture
def sidecar(tmp_path, files):
    return anat(tmp_path, "01", "seg-braincolor_morph.json")


def test_fields_are_camel_case_in_the_file_and_other_entries_are_ignored(files, sidecar):
    for_people = {"volume_mm3": {"Units": "mm^3"}}
    sidecar.write_text(json.dumps(VOLUMES | for_people))
    record = VolumesRecord.load(files)
    assert (record.cavity_volume_mm3, record.age, record.sex) == (1_500_000, 70.5, None)
    assert fields_of(record, for_people).items() >= (VOLUMES | for_people).items()


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_sidecar_is_named(files, sidecar, damage):
    sidecar.write_bytes(DAMAGES[damage](VOLUMES))
    assert VolumesRecord.find(files) is None
    with pytest.raises(DamagedOutputError) as raised:
        VolumesRecord.load(files)
    assert str(raised.value).startswith(f"{sidecar} is missing or damaged.")


def test_a_missing_sidecar_is_named_even_from_a_worker(files, sidecar):
    with pytest.raises(DamagedOutputError) as raised:
        VolumesRecord.load(files)
    assert str(pickle.loads(pickle.dumps(raised.value))).startswith(f"{sidecar} is missing")


@pytest.mark.parametrize(("status", "passed"), [("pass", True), ("warn", True), ("fail", False)])
def test_a_verdicts_measures_stand_beside_its_other_fields(files, status, passed):
    measures = {"RelativeNoise": 0.25, "CavityMl": None}
    record = QualityRecord(status, VERDICT["Reasons"], VERDICT["Source"], measures)
    record.write(files.qc)
    assert json.loads(files.qc.read_text()) == VERDICT | {
        "Status": status,
        "BraingradeVersion": "0.1.0",
    }
    assert (QualityRecord.required(files.qc), passed_qc(files)) == (record, passed)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_verdict_is_named_and_is_no_pass(files, damage):
    files.qc.write_bytes(DAMAGES[damage](VERDICT))
    assert not passed_qc(files)
    with pytest.raises(DamagedOutputError, match=r"sub-01_qc\.json is missing or damaged"):
        QualityRecord.required(files.qc)
