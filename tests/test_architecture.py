import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mmossar

ROOT = Path(__file__).parents[1]


def rooms():
    """Each package's row in the table of docs/architecture.md."""
    table = (ROOT / 'docs/architecture.md').read_text('utf-8').split('## ')[1]
    rows = [re.findall(r'`(\w+)', line.split('|')[1]) for line in re.findall(r'\| `.*', table)]
    return {name: number for number, names in enumerate(rows) for name in names}


def imports(root):
    """The package's own modules that each one imports, in functions and for types too."""
    paths = {
        '.'.join(path.relative_to(root).with_suffix('').parts).removesuffix('.__init__'): path
        for path in sorted(root.glob('mmossar/**/*.py'))
    }
    homes = {f'mmossar.{name}': home for name, home in mmossar._HOMES.items()}

    def named(path):
        package = '.'.join(path.parent.relative_to(root).parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name('.' * node.level + (node.module or ''), package)
                for name in (f'{source}.{alias.name}' for alias in node.names):
                    yield name if name in paths else homes.get(name, source)

    return {module: set(named(path)) & paths.keys() for module, path in paths.items()}


def upward(graph):
    level = {'': 99, '__main__': -1} | rooms()

    def row(module):
        return level[f'{module}.'.split('.')[1]]

    return [(one, other) for one in graph for other in graph[one] if row(other) < row(one)]


def planted(folder, files):
    for name, text in files.items():
        (folder / 'mmossar' / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / 'mmossar' / name).write_text(text)
    return imports(folder)


@pytest.fixture(scope='module')
def graph():
    return imports(ROOT)


def test_imports_point_down_the_table_in_the_docs(graph):
    assert 'mmossar.utils.errors' in graph['mmossar.cli']
    assert upward(graph) == []


def test_no_modules_import_each_other(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize(
    'line',
    [
        'import mmossar.apis.fit',
        'from mmossar.apis.fit import fit',
        'from mmossar.apis import fit',
        'from mmossar import apis',
        'from mmossar import fit',
        'from .. import apis',
        'from ..apis.fit import fit',
        'def late():\n    from ..apis import fit',
    ],
)
def test_every_spelling_of_an_upward_import_is_seen(line, tmp_path):
    graph = planted(tmp_path, {'apis/__init__.py': '', 'apis/fit.py': '', 'formats/low.py': line})

    assert [one for one, _ in upward(graph)] == ['mmossar.formats.low']


@pytest.mark.parametrize('back', ['from . import a', 'from mmossar.formats import Clip'])
def test_a_cycle_within_a_package_is_seen(back, tmp_path):
    files = {'__init__.py': 'from .a import Clip', 'a.py': 'from .b import read', 'b.py': back}
    graph = planted(tmp_path, {f'formats/{name}': text for name, text in files.items()})

    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()
