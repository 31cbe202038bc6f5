"""The methods paragraph and the citations for what was really done to a scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from braingrade.derivatives.records import FIRST_VERSION, ModelRecord, PreprocessingRecord
from braingrade.methods.bundles import LIFESPAN
from braingrade.methods.registry import METHODS
from braingrade.reports.wording import listed, markdown_text, record_words
from braingrade.runtime.files import checksum_of, hash_of
from braingrade.segmentation.shipped import BUNDLED_NORMS, EXTERNAL

NormsKind = Literal["bundled", "first", "own"]
REFERENCES = {
    "Avants et al. 2011": "A reproducible evaluation of ANTs similarity metric performance in "
    "brain image registration. NeuroImage 54. doi:10.1016/j.neuroimage.2010.09.025",
    "Fisch et al. 2024": "deepbet: Fast brain extraction of T1-weighted MRI using convolutional "
    "neural networks. Computers in Biology and Medicine 179. doi:10.1016/j.compbiomed.2024.108845",
    "Fonov et al. 2011": "Unbiased average age-appropriate atlases for pediatric studies. "
    "NeuroImage 54. doi:10.1016/j.neuroimage.2010.07.033",
    "Manjón et al. 2010": "Adaptive non-local means denoising of MR images with spatially varying "
    "noise levels. Journal of Magnetic Resonance Imaging 31. doi:10.1002/jmri.22003",
    "Marcus et al. 2007": "Open Access Series of Imaging Studies (OASIS): cross-sectional MRI data "
    "in young, middle aged, nondemented, and demented older adults. Journal of Cognitive "
    "Neuroscience 19. doi:10.1162/jocn.2007.19.9.1498",
    "Tustison et al. 2010": "N4ITK: improved N3 bias correction. IEEE Transactions on Medical "
    "Imaging 29. doi:10.1109/TMI.2010.2046908",
} | {who: what for method in METHODS.values() for who, what in method.references.items()}
_SPACE = "the MNI152NLin2009aSym template (Fonov et al. 2011)"
_MASKED = "The brain was located with deepbet (Fisch et al. 2024)."
_CORRECTED = (
    "denoised with non-local means, and corrected for bias with a three-tissue mixture model."
)
PREPROCESSING = {
    "fast": f"{_MASKED} Images were affinely registered to {_SPACE}, {_CORRECTED}",
    "ants": f"{_MASKED} With ANTs, images were denoised (Manjón et al. 2010), corrected for bias "
    f"with N4 (Tustison et al. 2010), and affinely registered (Avants et al. 2011) to {_SPACE}.",
    "registered": f"Images came already aligned to {_SPACE}. They were {_CORRECTED}",
}
FIRST_LABELS = (
    "A U-Net, trained on model-labelled images of the IXI dataset, labelled the intracranial "
    "cavity and 132 BrainCOLOR structures."
)
OWN_LABELS = (
    "A U-Net labelled the intracranial cavity and 132 BrainCOLOR structures. This segmenter was "
    "trained on images of OASIS-1 (Marcus et al. 2007), some with labels provided by "
    "Neuromorphometrics, Inc. (http://Neuromorphometrics.com/) under academic subscription, and on "
    "model-labelled images of the IXI dataset."
)
GIVEN_LABELS = "The 132 BrainCOLOR structures came from another program, which should be cited too."
EXPORTS = (
    "Other templates and atlases came from TemplateFlow, and should be cited too. They were "
    "aligned with an affine, and values carried by nearest neighbour."
)
_COMPARED = "Where the age allowed, volumes were compared with norms for age, sex and head size,"
NORMS: dict[NormsKind, str] = {
    "bundled": f"{_COMPARED} made from the centiles that the iSTAGING consortium publishes with "
    "NiChart (https://github.com/CBICA/NiChart_Project), and matched to this segmenter on healthy "
    "people of IXI and OASIS-1.",
    "first": f"{_COMPARED} fitted to healthy people of the IXI dataset.",
    "own": f"{_COMPARED} given with --norms, whose source should be described too.",
}
OASIS = (
    "Data for {} were provided by OASIS-1: Cross-Sectional (Marcus et al. 2007), principal "
    "investigators D. Marcus, R. Buckner, J. Csernansky and J. Morris; grants P50 AG05681, "
    "P01 AG03991, P01 AG026276, R01 AG021910, P20 MH071616 and U24 RR021382."
)
TRAINED_ON_OASIS = {"oasis1grading", "oasis1patchnet", LIFESPAN}
LIFESPAN_TEST = (
    f"The figures of {LIFESPAN} come from FreeSurfer's volumes of those people, and not from "
    "braingrade's own."
)


@dataclass(frozen=True)
class Procedure:
    recipe: str
    sentences: Sequence[str]

    @property
    def name(self) -> str:
        """Tells it from the others in one output folder."""
        return f"{self.recipe}_{hash_of(self.sentences)[:8]}"

    @property
    def paragraph(self) -> str:
        return " ".join(self.sentences)

    @property
    def references(self) -> list[str]:
        return sorted(f"{who}. {what}" for who, what in REFERENCES.items() if who in self.paragraph)

    def markdown(self) -> str:
        cited = "".join(f"- {reference}\n" for reference in self.references)
        return f"# Methods\n\n{markdown_text(self.paragraph)}\n\n## References\n\n{cited}"


def procedure_of(
    preprocessing: PreprocessingRecord,
    segmenter: str,
    norms: NormsKind,
    models: Mapping[str, ModelRecord],
    exported: bool,
) -> Procedure:
    """From the sidecars of a scan's standardised image and of its models' maps."""
    # A lab's own model may bear the name of one of ours.
    ours = [
        name for name in models if name in TRAINED_ON_OASIS and models[name].bundled is not False
    ]
    sentences = [
        *image_sentences(preprocessing, segmenter),
        NORMS[norms],
        *(_bundled_instead(models) if norms == "own" else []),
        *(_model_sentences(name, stored, preprocessing) for name, stored in models.items()),
        *([LIFESPAN_TEST] if LIFESPAN in ours else []),
        *([EXPORTS] if exported else []),
        *oasis_credit(preprocessing, segmenter, ours, norms),
    ]
    return Procedure(recipe_of(preprocessing), sentences)


def _bundled_instead(models: Mapping[str, ModelRecord]) -> list[str]:
    """Norms of another segmenter's volumes do not fit a model, which always reads our own."""
    return [
        f"The z-scores for {name} came from braingrade's bundled norms instead."
        for name, stored in models.items()
        if stored.norms and stored.norms.followed_sha256 == checksum_of(BUNDLED_NORMS)
    ]


def recipe_of(preprocessing: PreprocessingRecord) -> str:
    return "registered" if preprocessing.source_was_registered else preprocessing.preprocessing


def image_sentences(preprocessing: PreprocessingRecord, segmenter: str) -> list[str]:
    return [
        f"T1-weighted images were processed with braingrade {preprocessing.braingrade_version}.",
        PREPROCESSING[recipe_of(preprocessing)],
        "Intensities were standardised on grey and white matter.",
        _labelling(preprocessing, segmenter),
    ]


def oasis_credit(
    preprocessing: PreprocessingRecord,
    segmenter: str,
    models: Sequence[str],
    norms: NormsKind | None = None,
) -> list[str]:
    """It names what was made from OASIS-1, so that no other model seems to be."""
    users = ["the segmenter"] if _labelling(preprocessing, segmenter) == OWN_LABELS else []
    users += ["the norms"] if norms == "bundled" else []
    users += [f"the model {name}" for name in models]
    return [OASIS.format(listed(users))] if users else []


def _labelling(preprocessing: PreprocessingRecord, segmenter: str) -> str:
    if segmenter == EXTERNAL:
        return GIVEN_LABELS
    return FIRST_LABELS if preprocessing.braingrade_version == FIRST_VERSION else OWN_LABELS


def _model_sentences(name: str, stored: ModelRecord, preprocessing: PreprocessingRecord) -> str:
    return (
        f"{METHODS[stored.method].procedure}, as adapted in braingrade, using the model "
        f"{name} (SHA-256 {stored.prediction.model_sha256[:12]}) at an assumed prevalence "
        f"of {100 * stored.prevalence:g}%{_earlier_version(stored, preprocessing)}. "
        f"That model {record_words(stored.model, stored.classes)}."
    )


def _earlier_version(model: ModelRecord, preprocessing: PreprocessingRecord) -> str:
    same = model.braingrade_version == preprocessing.braingrade_version
    return "" if same else f", in an earlier run with braingrade {model.braingrade_version}"
