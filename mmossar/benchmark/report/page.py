"""The HTML page. It has no script, and its figures are inside it."""

import base64
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from tqdm import tqdm

from mmossar import __version__
from mmossar.benchmark.report import figures, tables
from mmossar.benchmark.report.studies import Comparison, Grid, varying_facts

# Text stays text, for the browser's fonts. The salt makes one grid give one page, byte for byte.
STYLE = {'svg.fonttype': 'none', 'svg.hashsalt': 'mmossar'}


def page(grid: Grid) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    drawn: figures.Maps = {}
    with matplotlib.style.context(['default', STYLE]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')
        studies = {
            name: _study(grid, comparisons, drawn)
            for name, comparisons in tqdm(
                grid.studies.items(), 'Drawing', leave=False, disable=None
            )
        }
    name = grid.results.folder.resolve().name
    template = environment.get_template('page.html')
    return template.render(grid=grid, name=name, studies=studies, version=__version__)


def _study(grid: Grid, comparisons: Sequence[Comparison], drawn: figures.Maps) -> dict[str, Any]:
    lead = grid.metrics[0]
    # t-SNE takes seconds, so a study gets it once: in the first setting that has any result.
    mapped = next((each for each in comparisons if each.sample()), None)
    sections = []
    for each, facts in zip(comparisons, varying_facts(comparisons)):
        plots = [*figures.comparison_figures(grid, each)]
        if each is mapped and (maps := figures.feature_maps(grid, each, drawn)):
            plots.append(maps)
        sections.append(
            dict(
                comparison=each,
                label=' · '.join(facts.values()),
                means=tables.means([each], grid.metrics),
                intervals=tables.intervals(each, grid.metrics),
                confusions=tables.confusions(each, lead),
                plots=[_embedded(each) for each in plots],
            )
        )
    return dict(
        overview=tables.overview(comparisons, lead) if len(comparisons) > 1 else None,
        plots=[_embedded(each) for each in figures.setting_radars(comparisons, lead)],
        sections=sections,
    )


def _embedded(plot: figures.Plot) -> dict[str, str]:
    text = io.StringIO()
    plot.figure.savefig(text, format='svg', dpi=130, metadata=dict(Date=None))
    # Paths are most of the bytes, and a tenth of a point is finer than a screen.
    svg = re.sub(
        r'(?<=<path d=")[^"]+',
        lambda path: re.sub(r'(\.\d)\d*\s*', r'\1 ', path[0]),
        text.getvalue(),
    )
    source = f'data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}'
    return dict(title=plot.title, caption=plot.caption, source=source)
