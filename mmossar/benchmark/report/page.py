"""The HTML page. It has no script, and its figures are inside it."""

from pathlib import Path

from tqdm import tqdm

from mmossar.benchmark.report import figures, tables
from mmossar.benchmark.report.studies import Grid, varying_facts
from mmossar.visualization.html import render


def page(grid: Grid) -> str:
    return render(
        Path(__file__).with_suffix('.html'),
        grid=grid,
        studies=tqdm(grid.studies.items(), 'Drawing', leave=False, disable=None),
        tables=tables,
        figures=figures,
        varying_facts=varying_facts,
    )
