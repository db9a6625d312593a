"""The HTML page. It has no script, and its figures are inside it."""

import itertools
import re
from pathlib import Path

from tqdm import tqdm

from mmossar.benchmark.report import figures, sweeps, tables
from mmossar.benchmark.report.comparisons import varying_facts
from mmossar.benchmark.report.studies import Grid
from mmossar.visualization.html import pdf, render


def page(grid: Grid, pdfs: dict[str, bytes] | None = None) -> str:
    """Fill the page, and put each of its figures into ``pdfs``, by file name."""

    def keep(plot: figures.Plot, *place: str) -> str:
        if pdfs is not None:
            pdfs[_file_name([*place, plot.title], pdfs)] = pdf(plot.figure)
        return ''

    return render(
        Path(__file__).with_suffix('.html'),
        grid=grid,
        studies=tqdm(grid.studies.items(), 'Drawing', leave=False, disable=None),
        tables=tables,
        sweeps=sweeps,
        figures=figures,
        keep=keep,
        varying_facts=varying_facts,
    )


def _file_name(parts: list[str], taken: dict[str, bytes]) -> str:
    """A new name that any file system and ``\\includegraphics`` accept."""
    stem = '-'.join(re.findall(r'[a-z\d]+', ' '.join(parts).lower(), re.ASCII))[-200:]
    names = (f'{stem}{f"-{number}" * (number > 1)}.pdf' for number in itertools.count(1))
    return next(name for name in names if name not in taken)
