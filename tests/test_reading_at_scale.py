import os
import zipfile

import numpy as np
import pytest
from hypothesis import settings
from rawfiles import motion, write_skeleton

from mmossar.formats import read_clips
from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Hints
from mmossar.utils.errors import InputError

NTU_FILE = 'S001C001P001R001A001.skeleton'
generated = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture
def skeleton(tmp_path):
    return write_skeleton(tmp_path / NTU_FILE, motion(0, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ('line', 'text', 'cause'),
    [
        (5, '0.1 0.2', 'fewer than 3 coordinates'),
        (5, '0.1\x005 0.2 0.3', 'could not convert'),
        (5, '0,1 0,2 0,3', 'could not convert'),
        (1, '1 1', 'other values on a line where a count should be'),
    ],
)
def test_a_damaged_line_never_shifts_ntus_columns(skeleton, line, text, cause):
    lines = skeleton.read_text().splitlines()
    lines[line] = text
    skeleton.write_text('\n'.join(lines))

    with pytest.raises(InputError, match=f'{NTU_FILE} is damaged.*{cause}'):
        list(read_clips(skeleton))


@pytest.mark.parametrize('method', [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_is_read_without_the_listing_and_its_checksum_holds(skeleton, tmp_path, method):
    path = tmp_path / 'all.zip'
    with zipfile.ZipFile(path, 'w', method) as archive:
        archive.writestr('README.txt', 'About')
        with archive.open(f'données/{NTU_FILE}', 'w', force_zip64=True) as member:
            member.write(skeleton.read_bytes())
    (((_, [file]),), _) = find_files([path], Hints())
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b'PK\1\2')])

    assert file.content() == skeleton.read_bytes()
    path.write_bytes(content[:2000] + bytes([content[2000] ^ 1]) + content[2001:])
    with pytest.raises(InputError, match=f'{NTU_FILE} is damaged'):
        list(read_clips(path))


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / NTU_FILE)

    with pytest.raises(InputError, match='is a device or a pipe'):
        list(read_clips(tmp_path))
