"""Every release must open what the earlier ones wrote. See ``stored_files.py``."""

import json

import pytest
from stored_files import ANSWERS, FOLDER, FORMATS, answers

VERSIONS = [(kind, n) for kind, (version, *_) in FORMATS.items() for n in range(1, version + 1)]


def about(number):
    return pytest.approx(float(number), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(('kind', 'version'), VERSIONS)
def test_a_stored_file_of_each_version_gives_its_recorded_answers(kind, version):
    folder = FOLDER / f'{kind}-{version}'
    assert folder.is_dir(), 'Run `python tests/stored_files.py`, and commit what it adds.'
    recorded = json.loads((folder / ANSWERS).read_text(), parse_float=about)

    assert answers(kind, folder) == recorded


def test_the_docs_give_each_formats_version():
    rows = (FOLDER.parents[1] / 'docs/formats.md').read_text('utf-8').lower().splitlines()

    for kind, (version, *_) in FORMATS.items():
        assert f'| {version} |' in next(row for row in rows if row.startswith(f'| [{kind}'))
