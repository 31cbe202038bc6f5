"""Errors whose message is shown to the user unchanged."""

from pathlib import Path


class BraingradeError(Exception):
    """A problem that the user can fix; the message names the cause."""


class UnusableScanError(BraingradeError):
    """One scan cannot be read or processed. Other scans are unaffected."""


class TableError(BraingradeError):
    """A phenotype table is malformed or ambiguous."""


class BundleError(BraingradeError):
    """A model bundle is missing, damaged, or does not fit this release."""


class CohortError(BraingradeError):
    """The labelled people cannot support the training that was asked for."""


class SettingsError(BraingradeError):
    """An option or a configuration file is wrong."""


class ConflictError(SettingsError):
    """A run would discard results that it will not make again."""


class NothingSelectedError(BraingradeError):
    """No scan matches the selection."""


class DamagedOutputError(BraingradeError):
    """A file that braingrade wrote earlier cannot be read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)

    def __str__(self) -> str:
        return f"{self.args[0]} is missing or damaged. Run the participant level on its scan again."
