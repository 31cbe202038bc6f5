"""Which norms a model's z-scores come from, and what else of a person it reads."""

from dataclasses import dataclass
from pathlib import Path

from braingrade.derivatives.records import ModelRecord, NormsUse
from braingrade.methods.bundles import Bundle
from braingrade.methods.loading import bundle_settings
from braingrade.methods.protocol import Z_SCORES
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER


@dataclass(frozen=True)
class NormsChoice:
    """The sex and the norms that a run has for a scan."""

    sex: str | None
    norms: Path | None

    @property
    def fitting(self) -> Path:
        """The run's norms if they are of the bundled segmenter's volumes, else the bundled ones."""
        if self.norms is None or self.norms == BUNDLED_NORMS:
            return BUNDLED_NORMS
        from braingrade.segmentation.norms import load_norms

        fits = load_norms(self.norms).segmenter == checksum_of(BUNDLED_SEGMENTER)
        return self.norms if fits else BUNDLED_NORMS

    def path_for(self, bundle: Bundle) -> Path:
        """A model without norms of its own follows the run's, so a site's norms correct it too."""
        return bundle.norms_path or self.fitting

    def use_by(self, bundle: Bundle) -> NormsUse | None:
        if bundle_settings(bundle).input_kind != Z_SCORES:
            return None
        return NormsUse(self.sex, None if bundle.norms_path else checksum_of(self.fitting))

    def change_since(self, stored: ModelRecord) -> str | None:
        """Why a model's result no longer follows from this sex and these norms."""
        if stored.norms is None:
            return None
        if stored.norms.sex != self.sex:
            return f"made for sex {stored.norms.sex}" if stored.norms.sex else "made without a sex"
        if stored.norms.followed_sha256 not in (None, checksum_of(self.fitting)):
            return "made with other norms"
        return None
