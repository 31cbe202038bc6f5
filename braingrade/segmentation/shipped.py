"""Where the bundled segmenter and its norms lie."""

from pathlib import Path

BUNDLED = Path(__file__).parents[1] / "bundled"
BUNDLED_SEGMENTER = BUNDLED / "segmenter" / "segmenter.safetensors"
BUNDLED_NORMS = BUNDLED / "segmenter" / "norms.json"
EXTERNAL = "external"  # for another program's labels, where a segmenter's checksum would stand
