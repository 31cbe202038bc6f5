"""All that goes into each stage's results. A result is current while its hash is this one."""

from braingrade import __version__
from braingrade.cohort.scan import Scan
from braingrade.derivatives.records import NormsUse
from braingrade.runtime.files import checksum_of, hash_of
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER


def preprocessing_hash(scan: Scan, recipe: str, content_key: str | None) -> str:
    return hash_of(__version__, recipe, scan.is_registered, content_key)


def segmentation_hash(preprocessing: str | None, given_sha256: str | None) -> str:
    return hash_of(preprocessing, checksum_of(BUNDLED_SEGMENTER), given_sha256)


def scan_hash(segmentation: str, age: float | None, age_problem: str | None) -> str:
    """Of what every model is given."""
    return hash_of(segmentation, age, age_problem)


def model_hash(
    scan: str,
    bundle_sha256: str,
    prevalence: float,
    norms: NormsUse | None,
    held_out: object = None,
) -> str:
    return hash_of(scan, bundle_sha256, prevalence, norms, held_out)
