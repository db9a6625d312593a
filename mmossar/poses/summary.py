"""What was made of a user's files, as ``fit`` and ``prepare`` print it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmossar.poses.vertical import vertical
from mmossar.skeleton import Layout
from mmossar.utils.text import listed, one_line

MOST_NOTES = 12


def describe_poses(
    layout: Layout, lengths: ArrayLike, people: ArrayLike, rates: Sequence[float | None]
) -> dict[str, str]:
    """The joints, the vertical, and the clips' frames, frame rates and people."""
    least, median, most = np.percentile(np.asarray(lengths), [0, 50, 100])
    known = sorted({float(f'{rate:.4g}') for rate in rates if rate})
    fps = ' to '.join(f'{rate:g}' for rate in dict.fromkeys(known[:1] + known[-1:]))
    if unknown := sum(not rate for rate in rates):
        fps = f'{fps}; not stated for {unknown:,} clips' if known else 'not stated'
    counts = zip(*np.unique(people, return_counts=True))
    return dict(
        layout=f'{layout.name}, {len(layout.joints)} joints in {layout.dims}-D',
        joints=listed(layout.joints, 6),
        vertical=f'{vertical(layout)} is up',
        frames=f'{least:,.0f} to {most:,.0f}, median {median:,.0f}',
        fps=fps,
        people=', '.join(f'{count} in {clips:,} clips' for count, clips in counts),
    )


def summary_text(title: str, facts: Mapping[str, object], notes: Iterable[str]) -> str:
    """The title, a line for each fact that has a value, and the readers' distinct notes."""
    notes = list(dict.fromkeys(notes))
    lines = [f'  {key:<9}{value}' for key, value in facts.items() if value]
    lines += [f'  {note}' for note in notes[:MOST_NOTES]]
    lines += [f'  ... and {len(notes) - MOST_NOTES:,} more notes'] * (len(notes) > MOST_NOTES)
    return '\n'.join(map(one_line, [title, *lines]))
