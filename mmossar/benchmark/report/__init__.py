"""The report on a benchmark's folder: an HTML page, its tables in three forms, and its figures."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from mmossar.benchmark.report.markup import latex, markdown
from mmossar.benchmark.report.page import page
from mmossar.benchmark.report.sheets import cells_csv, confusions_csv, summary_csv, sweeps_csv
from mmossar.benchmark.report.studies import Grid, measure_grid
from mmossar.benchmark.report.wide import wide
from mmossar.benchmark.results import Results
from mmossar.utils.files import atomic_write

__all__ = ['write_report']

WRITERS = {
    'cells.csv': cells_csv,
    'summary.csv': summary_csv,
    'confusions.csv': confusions_csv,
    'sweeps.csv': sweeps_csv,
    'wide.tex': wide,
    'tables.tex': latex,
    'tables.md': markdown,
}


def write_report(
    folder: str | Path,
    out: str | Path,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    only: Mapping[str, Collection[str]] | None = None,
) -> Grid:
    """Write the report on ``folder`` into ``out``, and return what it was drawn from.

    ``baseline`` is a method, or ``method+scorer``. By default: softmax, or source_only.
    ``metrics`` names the only ones to show, and ``only`` has the values to keep on some axes.
    """
    grid = measure_grid(Results(folder), baseline, metrics, only)
    texts = {Path(out, name): writer(grid) for name, writer in WRITERS.items()}
    pdfs: dict[str, bytes] = {}
    texts[Path(out, 'report.html')] = page(grid, pdfs)
    Path(out).mkdir(parents=True, exist_ok=True)
    # No table is replaced until all is written, so a full disk leaves the earlier report whole.
    with FileLock(Path(out, '.report.lock')), ExitStack() as unfinished:
        for path, text in texts.items():
            file = unfinished.enter_context(atomic_write(path))
            file.write(text.encode())
            file.flush()
        for name, content in pdfs.items():  # There may be more than a process can hold open.
            with atomic_write(Path(out, 'figures', name)) as file:
                file.write(content)
    return grid
