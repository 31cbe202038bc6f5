"""The classic recipe, at ANTsPy's defaults: denoise, N4, affine, and SyN to carry an atlas."""

import sys
from importlib.metadata import distribution
from pathlib import Path

import ants


def template_image(kind: str) -> ants.ANTsImage:
    name = f"nilearn/datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    return ants.image_read(str(distribution("nilearn").locate_file(name)))


if __name__ == "__main__":
    source, out = sys.argv[1], Path(sys.argv[2])
    template, grey = template_image("t1"), template_image("gm")
    image = ants.n4_bias_field_correction(ants.denoise_image(ants.image_read(source)))
    aligned = ants.registration(template, image, "Affine", outprefix=str(out / "affine"))[
        "warpedmovout"
    ]
    warp = ants.registration(aligned, template, "SyN", outprefix=str(out / "syn"))["fwdtransforms"]
    # Which atlas is carried does not change the time.
    atlas = ants.apply_transforms(aligned, grey > grey.max() / 2, warp, "nearestNeighbor")
    ants.image_write(aligned, str(out / "aligned.nii.gz"))
    ants.image_write(atlas, str(out / "atlas.nii.gz"))
