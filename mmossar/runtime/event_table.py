"""Events as a CSV file, which is safe in a spreadsheet and reads back as an annotation table."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

from mmossar.formats.annotations.search import DETECTED
from mmossar.poses.intervals import track_name
from mmossar.runtime.predictions import Event
from mmossar.utils.files import write_text
from mmossar.utils.text import no_formula


def write_events(path: Path, events: Iterable[Event]) -> None:
    """Files are named from the table's folder. An unknown event has an empty label."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(DETECTED)
    for event in events:
        seconds = [f'{time:.3f}' for time in event.seconds or ()] or ['', '']
        texts = _from(path.parent, event.name), event.label, track_name(event.person)
        numbers = event.start, event.stop, *seconds, round(event.score, 4)
        table.writerow(map(no_formula, (*texts, *numbers, event.nearest)))
    write_text(path, text.getvalue())


def _from(folder: Path, name: str) -> str:
    if not Path(name).exists():
        return name
    try:
        return Path(os.path.relpath(Path(name).absolute(), folder.resolve())).as_posix()
    except ValueError:  # It is on another drive.
        return str(Path(name).absolute())
