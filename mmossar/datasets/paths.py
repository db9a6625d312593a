"""Where a config's data lies."""

import os
from pathlib import Path


def locate(name: str | Path) -> Path:
    """A bare name lies under ``$MMOSSAR_DATA``. Anything else is a path."""
    path = Path(name).expanduser()
    if isinstance(name, str) and path.name == name:
        path = Path(os.environ.get('MMOSSAR_DATA') or 'data').expanduser() / path
    return path.absolute()
