"""Change all of a scan's files at once, or none.

Stages work in a hidden folder that starts as links to the present files. Renaming that folder is
the moment at which the change counts: whoever finds it under its second name finishes the move.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from braingrade.derivatives.names import ScanFiles

REMOVED = ".removed"  # lists the files that have no successor


@dataclass(frozen=True)
class Draft:
    """Use it only while the scan is claimed."""

    live: ScanFiles

    @property
    def files(self) -> ScanFiles:
        folder = self.live.folder / f".{self.live.stem}.draft"
        return ScanFiles(folder, folder, self.live.stem)

    @property
    def accepted(self) -> Path:
        return self.files.folder.with_suffix(".accepted")

    def begin(self) -> None:
        self.abandon()
        self.files.folder.mkdir()
        for path in self._live_paths():
            try:
                (self.files.folder / path.name).symlink_to(path)
            except OSError:  # some network drives have no links
                shutil.copy(path, self.files.folder)

    def abandon(self) -> None:
        shutil.rmtree(self.files.folder, ignore_errors=True)

    def commit(self) -> None:
        folder = self.files.folder
        gone = [path.name for path in self._live_paths() if not os.path.lexists(folder / path.name)]
        (folder / REMOVED).write_text("\n".join(gone))
        folder.rename(self.accepted)
        self.finish()

    def finish(self) -> None:
        """Move in the files of a committed draft, if there is one. It is safe to repeat."""
        if not self.accepted.exists():
            return
        written = [path for path in self.accepted.glob("sub-*") if not path.is_symlink()]
        # The verdict goes last, since it is what shows that a scan has results.
        for path in sorted(written, key=lambda path: path.name == self.live.qc.name):
            shutil.move(path, self._live_path(path.name))
        if (listed := self.accepted / REMOVED).exists():
            for name in listed.read_text().split():
                self._live_path(name).unlink(missing_ok=True)
        shutil.rmtree(self.accepted)

    def _live_paths(self) -> list[Path]:
        return list(filter(os.path.lexists, [*self.live.existing(), self.live.report]))

    def _live_path(self, name: str) -> Path:
        return self.live.report if name == self.live.report.name else self.live.folder / name
