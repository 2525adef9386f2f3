"""Handing settings to the supervisor of one command."""

import marshal
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SUPERVISOR = Path(__file__).with_name("supervisor") / "__main__.py"
_SOURCE_FOLDER = Path(__file__).parents[2]


def supervisor_with(settings: Mapping[str, Any], folder: Path) -> list[str]:
    """For `processes.run_program`. The settings wait in `folder` until it has read them."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(marshal.dumps(dict(settings)))
    return [str(_SUPERVISOR), str(_SOURCE_FOLDER), file.name]
