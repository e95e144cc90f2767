"""Files that a command writes at the end of long work."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterable

from accel_sched.errors import BadInput
from accel_sched.text import printable


def check(flag: str, path: str, inputs: Iterable[str], kind: str) -> None:
    """Refuse now what would fail then, or would replace an input. ``kind`` names the inputs."""
    output = pathlib.Path(path)
    if output.is_dir():
        cause = "it is a folder; name a file"
    elif not output.parent.is_dir():
        cause = f"there is no folder {output.parent}"
    elif any(output.resolve() == pathlib.Path(one).resolve() for one in inputs):
        cause = f"it would overwrite the {kind}"
    elif not os.access(output if output.exists() else output.parent, os.W_OK):
        cause = "no permission to write it"
    else:
        return
    raise BadInput(printable(f"{flag} {path}: {cause}"))
