"""In the container, root becomes the owner of the output folder.

Launchers give Docker no user. Any fixed one could not write there, and root would leave files that
the owner cannot remove.
"""

import os
from pathlib import Path

SWITCH = "BRAINGRADE_RUN_AS_OWNER"  # set by the image


def become_owner(out_dir: Path, bids_dir: Path) -> None:
    if not os.environ.get(SWITCH) or os.geteuid() != 0:
        return
    output, source = (_nearest(folder).stat() for folder in (out_dir, bids_dir))
    if output.st_uid != 0:
        # The owner's own groups are unknown here, and the input is often readable by its group.
        os.setgroups([source.st_gid] if source.st_gid else [])
        os.setgid(output.st_gid)
        os.setuid(output.st_uid)
        os.environ["HOME"] = "/nonexistent"  # libraries look for settings there, and root's is shut


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())
