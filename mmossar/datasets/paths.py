"""Where a config's data lies."""

import os
from pathlib import Path


def locate(place: str | Path) -> Path:
    """A bare name lies under ``$MMOSSAR_DATA``. Anything else is a path."""
    path = Path(place).expanduser()
    if isinstance(place, str) and path.name == place:
        path = Path(os.environ.get('MMOSSAR_DATA') or 'data').expanduser() / path
    return path.absolute()
