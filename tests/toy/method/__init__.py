"""A third method, for test_plug_ins.py: the larger one structure, the likelier a patient."""

from dataclasses import dataclass

from braingrade.methods.protocol import WITHOUT_AGE, Assessment, Method


@dataclass(frozen=True)
class ToySettings:
    label: int = 51
    inner_folds: int = 2
    input_kind = "coarse"
    needs_age = False


def volume_of(prepared, settings):
    from braingrade.segmentation.labels import LABELS

    return float(prepared["volumes"][LABELS.index(settings.label)])


class ToyModel:
    def __init__(self, settings, coverage, weights, device):
        self.settings, self.coverage = settings, coverage.to(device)
        self.control, self.patient = weights["means"].tolist()

    def assess(self, prepared, age):
        """The log-odds are -1 at the controls' mean, and 1 at the patients'."""
        share = (volume_of(prepared, self.settings) - self.control) / (self.patient - self.control)
        log_odds = 2 * share - 1
        return Assessment({WITHOUT_AGE: log_odds}, lambda _: self.coverage * (log_odds / 2))


METHOD = Method(
    title="Toy Volumetry",
    presets=dict.fromkeys(("quick", "default", "paper"), ToySettings()),
    load_model=ToyModel,
    table="grades",
    map_limit=1.0,
    map_meaning="Half the log-odds, from {} to {}.",
    procedure="One structure was measured (Nobody 2000)",
    references={"Nobody 2000": "A made-up paper."},
)
