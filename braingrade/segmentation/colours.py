"""A colour for each label, the same on the pages and in viewers."""

import colorsys

from braingrade.segmentation.labels import LABELS, OTHER_INTRACRANIAL, RIGHT_AND_LEFT

Colour = tuple[int, int, int]
GOLDEN_TURN = 0.381966  # keeps consecutive hues far apart
# By the right one's label. The medial temporal lobe gets colours that no one will confuse.
_CHOSEN: dict[int, Colour] = {
    OTHER_INTRACRANIAL: (70, 70, 90),
    31: (0, 225, 255),
    44: (235, 235, 235),
    47: (255, 215, 0),
    49: (255, 60, 200),
    51: (130, 60, 220),
    116: (255, 60, 30),
    170: (40, 200, 70),
}


def _colours() -> dict[int, Colour]:
    """The two sides of a structure share a colour."""
    right_of = {left: right for right, left in RIGHT_AND_LEFT}
    own = {}
    for number, label in enumerate(each for each in LABELS if each not in right_of):
        hue, shade = number * GOLDEN_TURN % 1, number % 3
        red, green, blue = colorsys.hsv_to_rgb(hue, 0.4 + 0.15 * shade, 0.9 - 0.12 * shade)
        own[label] = _CHOSEN.get(label, (round(255 * red), round(255 * green), round(255 * blue)))
    return {label: own[right_of.get(label, label)] for label in LABELS}


COLOURS = _colours()
