"""The page of ``evaluate`` on recordings: its tables, and timelines of truth against answer."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmossar.evaluation import event_tables
from mmossar.evaluation.tables import Result
from mmossar.poses.intervals import track_name
from mmossar.runtime import Model
from mmossar.visualization.canvas import COLORS
from mmossar.visualization.html import render

ROW = 20  # typical events across the page
SHOWN = 60  # rows
HUES = COLORS[:4] + COLORS[5:]  # Grey is for unknown actions.


def detections_page(result: Result, model: Model) -> str:
    """One file with no script. Of very many rows, it has those with the most mistakes."""
    lines = result['timelines']
    spans = (at for line in lines for at in line['truths' if result['overlap'] else 'events'])
    lengths = sorted(at['stop'] - at['start'] for at in spans) or [model.window]
    width = min(ROW * lengths[len(lengths) // 2], max(line['frames'] for line in lines))
    rows = [row for line in lines for row in _rows(line, width)]
    worst = sorted(range(len(rows)), key=lambda at: -rows[at]['mistakes'])[:SHOWN]
    return render(
        Path(__file__).with_suffix('.html'),
        result=result,
        model=model,
        tables=event_tables,
        rows=[rows[at] for at in sorted(worst)],
        count=len(rows),
        width=width,
        colors=dict(zip(model.labels, itertools.cycle(HUES))),
    )


def _rows(line: dict[str, Any], width: int) -> Iterator[dict[str, Any]]:
    """A recording in stretches of ``width`` frames, with a lane of each kind for each person."""
    rows: dict[int, dict] = defaultdict(lambda: defaultdict(list))
    for order, key in enumerate(['truths', 'events']):
        for at in line[key]:
            for row in range(at['start'] // width, (at['stop'] - 1) // width + 1):
                rows[row][track_name(at['person']), order].append(at)
    for row, start in enumerate(range(0, line['frames'], width)):
        own = rows[row]
        people = {person for person, _ in own} - {''}
        if len(people) < 2:
            lanes = [
                (title, [at for (_, kind), spans in own.items() if kind == order for at in spans])
                for order, title in enumerate(['truth', 'answer'])
            ]
        else:
            lanes = [(f'{("truth", "answer")[key[1]]} {key[0]}', own[key]) for key in sorted(own)]
        yield dict(
            line,
            start=start,
            stop=min(start + width, line['frames']),
            lanes=lanes,
            mistakes=sum(not at['hit'] for spans in own.values() for at in spans),
        )
