import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from full_disk import room_for
from hypothesis import given, settings
from hypothesis import strategies as st
from rawfiles import motion, write_skeleton

from mmossar.cli import main
from mmossar.datasets.prepare import open_store, prepare
from mmossar.datasets.store import JOURNAL, POSES, write_pieces
from mmossar.formats import Clip
from mmossar.formats.readers import ntu
from mmossar.formats.store import INDEX, ClipStore
from mmossar.utils.errors import InputError

ACTIONS = [*range(1, 9)]


def record(folder, action, seed=0, frames=14):
    path = folder / f'S001C001P001R001A{action:03}.skeleton'
    return write_skeleton(path, motion(action, np.random.default_rng(seed), frames=frames))


@pytest.fixture
def raw(tmp_path):
    for action in ACTIONS:
        record(tmp_path / 'raw', action)
    return tmp_path / 'raw'


@pytest.fixture
def out(tmp_path):
    return tmp_path / 'out'


@pytest.fixture
def resumed(monkeypatch, tmp_path, out):
    """Prepare again, compare with a fresh store, and return the NTU actions that were read."""

    def run(source, layout=None):
        actions, read = [], ntu.NTU.read
        with monkeypatch.context() as patch:
            patch.setattr(ntu.NTU, 'read', lambda *a: actions.append(a[1].name) or read(*a))
            prepare(source, out, layout)
        fresh = prepare(source, tmp_path / 'fresh', layout).path
        assert contents(out) == contents(fresh)
        return [int(name[17:20]) for name in actions[1:]]  # The first one tells the layout.

    return run


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def stop_at(action, raw, out, layout=None):
    os.truncate(record(raw, action), 5000)
    with pytest.raises(InputError, match=f'A{action:03}.skeleton is damaged'):
        prepare(raw, out, layout)
    record(raw, action)


PAUSED = """
import sys
from mmossar.cli import main
from mmossar.formats.readers.ntu import NTU

def pausing(self, file, read=NTU.read):
    if 'A006' in file.name:
        print('paused', flush=True)
        sys.stdin.read()
    return read(self, file)

NTU.read = pausing
sys.exit(main(['prepare', sys.argv[1], '--out', sys.argv[2]]))
"""


def start(raw, out):
    pipes = dict.fromkeys(['stdin', 'stdout', 'stderr'], subprocess.PIPE)
    return subprocess.Popen([sys.executable, '-c', PAUSED, raw, out], text=True, **pipes)


@pytest.mark.parametrize('earlier', [False, True])
def test_a_killed_run_shows_no_partial_store_and_is_resumed(raw, out, resumed, earlier):
    old = earlier and prepare(min(raw.iterdir()), out)

    with start(raw, out) as writer:
        assert writer.stdout.readline() == 'paused\n'
        writer.kill()

    assert writer.returncode == -signal.SIGKILL
    if earlier:
        assert open_store(out, 'ntu25').digest == old.digest
    else:
        with pytest.raises(InputError, match='not finished'):
            open_store(out, 'ntu25')
        with pytest.raises(InputError, match='not a whole clip store'):
            ClipStore(out)
    assert resumed(raw) == [5, 6, 7, 8]


def test_a_second_writer_says_that_it_waits(raw, out, tmp_path):
    other = record(tmp_path / 'other', 9).parent

    with start(raw, out) as first:
        assert first.stdout.readline() == 'paused\n'
        with start(other, out) as second:
            waiting = second.stderr.readline()
            printed = first.communicate()[0], second.communicate()[0]

    assert waiting == f'Waiting for another process, which is writing {out}.\n'
    assert [text.splitlines()[0] for text in printed] == [f'{out}: {n} clips' for n in (8, 1)]
    assert ClipStore(out).labels == [8]


def test_a_full_disk_is_named_and_the_work_is_kept(raw, out, resumed, capsys):
    old = prepare(min(raw.iterdir()), out)

    with room_for(int(4.5 * old[0].nbytes)):
        status = main(['prepare', str(raw), '--out', str(out)])

    assert status == 1
    assert f'{out} cannot be written: File too large. Free space' in capsys.readouterr().err
    assert ClipStore(out).digest == old.digest
    assert resumed(raw) == [5, 6, 7, 8]


def test_a_disk_that_fills_at_the_index_loses_nothing(tmp_path, out, resumed):
    for action in (1, 2):
        record(tmp_path / 'raw', action, frames=1)

    with room_for(700), pytest.raises(OSError, match=r'store\.json cannot be written'):
        prepare(tmp_path / 'raw', out)

    assert not (out / INDEX).exists()
    assert resumed(tmp_path / 'raw') == []


@pytest.mark.parametrize(
    ('change', 'read'),
    [
        (lambda raw: None, [6, 7, 8]),
        (lambda raw: record(raw, 7).unlink(), [6, 8]),
        (lambda raw: record(raw, 3, seed=1), [3, 4, 5, 6, 7, 8]),
        (lambda raw: record(raw, 2).unlink(), [3, 4, 5, 6, 7, 8]),
        (lambda raw: record(raw, 0), [0, *ACTIONS]),
    ],
)
def test_after_a_bad_file_work_goes_on_from_the_first_change(raw, out, resumed, change, read):
    stop_at(7, raw, out)
    change(raw)

    assert resumed(raw) == read


def test_another_layout_starts_afresh(raw, out, resumed):
    stop_at(7, raw, out)

    assert resumed(raw, 'kinect20') == ACTIONS


def test_a_copy_of_a_finished_clip_counts_once_and_a_namesake_is_refused(raw, out, resumed):
    for name in ('y_', 'z_'):
        copy = Path(shutil.copy(min(raw.iterdir()), raw / f'{name}{min(raw.iterdir()).name}'))
    write_skeleton(copy, motion(5, np.random.default_rng(0)))

    for _ in range(2):
        with pytest.raises(InputError, match='different clips named S001C001P001R001A001'):
            prepare(raw, out)
    copy.unlink()

    assert prepare(raw, out).labels == [action - 1 for action in ACTIONS]


@pytest.mark.parametrize(('listed', 'label'), [(False, 'wave'), (False, 'hi'), (True, 'hi')])
def test_a_users_files_are_resumed_with_their_present_labels(tmp_path, out, resumed, listed, label):
    folder = tmp_path / 'mine'
    (folder / 'wave').mkdir(parents=True)
    for take in range(4):
        np.save(folder / f'wave/{take}.npy', np.full((9, 17, 2), take + 1.0))
    (folder / 'wave/0.json').write_text('{"camera": 1}')  # no poses, but a clip's name
    rows = ''.join(f'wave/{take}.npy,wave\n' for take in range(4))
    if listed:
        (folder / 'list.csv').write_text('file,label\n' + rows)
    os.truncate(folder / 'wave/3.npy', 200)
    with pytest.raises(InputError, match=r'3\.npy'):
        prepare(folder, out, 'coco17')
    assert (out / JOURNAL).read_text().count('\n') == 2
    shutil.copy(folder / 'wave/2.npy', folder / 'wave/3.npy')
    if listed:
        (folder / 'list.csv').write_text('file,label\n' + rows.replace('1.npy,wave', '1.npy,hi'))
    else:
        (folder / 'wave').rename(folder / label)

    resumed(folder, 'coco17')

    assert ClipStore(out).labels[1] == label


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    counts=st.lists(st.integers(0, 2), min_size=1, max_size=6),
    harms=st.lists(st.tuples(st.sampled_from([POSES, JOURNAL]), st.floats(0, 1), st.booleans())),
)
def test_whatever_a_crash_leaves_gives_the_same_store(tmp_path_factory, counts, harms):
    pieces = [piece for piece, count in enumerate([1, 1, *counts, 1]) for _ in range(count)]
    clips = [Clip(f'é{at}', np.full((1, 2, 17, 2), at % 4), at) for at in range(1, len(pieces) + 1)]
    keys = [str(piece) for piece in range(len(counts) + 3)]
    out, fresh = map(tmp_path_factory.mktemp, ('out', 'fresh'))

    def read(journal):
        return ((piece, clip) for piece, clip in zip(pieces, clips) if piece >= journal.done)

    def crash(journal):
        yield from read(journal)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_pieces(out, keys, crash, 'coco17')
    for name, share, cut in harms:
        content = (out / name).read_bytes()
        at = int(share * len(content))
        (out / name).write_bytes(content[:at] + (b'' if cut else b'7' + content[at + 1 :]))

    for folder in (out, fresh):
        write_pieces(folder, keys, read, 'coco17')
    assert contents(out) == contents(fresh)
