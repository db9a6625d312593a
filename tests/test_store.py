import json
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from windows import like_windows

from mmossar.datasets.prepare import prepare
from mmossar.datasets.store import INDEX, ClipStore, write_store
from mmossar.formats import Clip, read_clips
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

ARM = Layout(['shoulder', 'elbow', 'wrist'], [0, 0, 1])


def clip(name='a', value=1, shape=(1, 4, 3, 3), **fields):
    return Clip(name, np.full(shape, value), **fields)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    entries=st.lists(
        st.tuples(
            st.text(),
            st.integers(1, 3),
            st.integers(1, 9),
            st.none() | st.integers() | st.text(),
            st.lists(st.sampled_from(['train', 'val']), unique=True),
        ),
        min_size=1,
    ),
    coords=st.integers(2, 3),
)
def test_clips_come_back_as_they_were_written(tmp_path, entries, coords):
    rng = np.random.default_rng(0)
    clips = [
        Clip(name, rng.normal(size=(people, frames, 3, coords)), label, subsets=tuple(subsets))
        for name, people, frames, label, subsets in entries
    ]
    write_store(tmp_path, clips, ARM)

    store = ClipStore(tmp_path)

    assert (len(store), store.layout, store.coords) == (len(clips), ARM, coords)
    for index, written in enumerate(clips):
        assert_array_equal(store[index], written.poses, strict=True)
        assert (store.names[index], store.labels[index]) == (written.name, written.label)
        assert {name for name, rows in store.subsets.items() if index in rows} == {*written.subsets}
    assert len(list(tmp_path.glob('poses-*'))) == 1


def test_a_store_is_a_read_only_sequence(tmp_path):
    store = write_store(tmp_path, [clip('a', 1), clip('b', 2)], ARM)

    assert [poses.max() for poses in store] == [1, 2]
    assert store[-1].max() == 2
    with pytest.raises(ValueError, match='read-only'):
        store[0][:] = 0


def test_copies_and_skipped_clips_are_recorded(tmp_path):
    clips = [clip('a', 1), clip('nobody', 0), clip('b', 2), clip('c', 1), clip('d', skip='listed')]

    store = write_store(tmp_path, clips, ARM)

    assert store.originals.tolist() == [0, 1, 0]
    assert store.skipped == {'nobody is seen': ['nobody'], 'listed': ['d']}


def test_frame_rates_and_distinct_notes_are_recorded(tmp_path):
    clips = [
        clip('a', 1, fps=np.float32(30), notes=('y is up',)),
        clip('nobody', 0, fps=5, warnings=('a column is unused',)),
        clip('\udcff', 2, notes=('y is up',)),
    ]

    store = write_store(tmp_path, clips, ARM)

    assert (store.names, store.fps) == (['a', '\udcff'], [30, None])
    assert store.notes == ['y is up', 'a column is unused']


def test_the_same_clips_have_the_digest_of_version_1(tmp_path):
    old = Path(__file__).with_name('stored') / 'store-1'
    clips = [replace(each, fps=30, notes=('new',)) for each in read_clips(old)]

    assert write_store(tmp_path, clips, clips[0].layout).digest == ClipStore(old).digest


@pytest.mark.parametrize(('layout', 'modality'), [(ARM, 'skeletons'), ('frame', 'features')])
def test_version_1_gets_its_modality_from_its_layout(tmp_path, layout, modality):
    write_store(tmp_path, [clip(shape=(1, 4, len(Layout.of(layout).joints), 3))], layout)
    index = json.loads((tmp_path / INDEX).read_text()) | dict(mmossar_store=1)
    del index['modality'], index['fps'], index['notes']
    (tmp_path / INDEX).write_text(json.dumps(index))

    store = ClipStore(tmp_path)

    assert (store.modality, store.fps, store.notes) == (modality, [None], [])


def test_the_digest_follows_the_content_and_not_the_place(tmp_path):
    changes = [
        *({}, dict(name='b'), dict(value=2), dict(shape=(2, 2, 3, 3))),
        *(dict(label=1), dict(subject=1), dict(subsets=('train',))),
    ]
    digests = [write_store(tmp_path / 'a', [clip(**change)], ARM).digest for change in changes]

    assert len(set(digests)) == len(changes)
    assert write_store(tmp_path / 'b', [clip()], ARM, origin='elsewhere').digest == digests[0]


def test_a_pickled_store_is_its_path_and_notices_a_swap(tmp_path):
    sent = pickle.dumps(write_store(tmp_path, [clip(shape=(1, 1000, 3, 3))], ARM))

    assert len(sent) < 1000
    assert pickle.loads(sent)[0].shape == (1, 1000, 3, 3)
    write_store(tmp_path, [clip()], ARM)
    with pytest.raises(InputError, match='replaced while in use'):
        pickle.loads(sent)


@pytest.mark.parametrize(
    ('clips', 'cause'),
    [
        ([clip(), clip('b', shape=(1, 4, 17, 2))], 'Clip b has 17 joints with 2 coordinates'),
        ([clip(), clip('b', shape=(1, 4, 3, 2))], 'Clip b has 2 coordinates, but a has 3'),
        ([clip(value=0)], r'no usable clip.*nobody is seen\): a'),
    ],
)
def test_a_refused_write_leaves_the_old_store(tmp_path, clips, cause):
    old = write_store(tmp_path, [clip(value=5)], ARM)
    files = set(tmp_path.iterdir())

    with pytest.raises(InputError, match=cause):
        write_store(tmp_path, clips, ARM)

    assert ClipStore(tmp_path).digest == old.digest
    assert set(tmp_path.iterdir()) == files


KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
import numpy as np
from mmossar.datasets import store
from mmossar.formats import Clip

rename = Path.replace
Path.replace = lambda file, to: (
    os.kill(os.getpid(), signal.SIGKILL) if to.name == 'store.json' else rename(file, to)
)
store.write_store(sys.argv[1], [Clip('new', np.ones((1, 2, 25, 3)))], 'ntu25')
"""


@pytest.mark.parametrize('old', [True, False])
def test_a_writer_killed_before_the_index_harms_nothing(tmp_path, old):
    if old:
        write_store(tmp_path, [clip(value=5)], ARM)

    writer = subprocess.run([sys.executable, '-c', KILLED_WRITER, tmp_path])

    assert writer.returncode == -signal.SIGKILL
    assert not old or ClipStore(tmp_path)[0].max() == 5
    assert write_store(tmp_path, [clip(value=6)], ARM)[0].max() == 6
    assert len(list(tmp_path.glob('poses-*'))) == 1


def test_files_are_closed_before_they_are_renamed_or_deleted(tmp_path):
    with like_windows(tmp_path) as refused:
        for value in 1, 2, 2:
            write_store(tmp_path, [clip(value=value)], ARM)
        with pytest.raises(InputError, match='no usable clip'):
            write_store(tmp_path, [clip(value=0)], ARM)
        prepare(tmp_path, tmp_path)

    assert not refused
    assert len(list(tmp_path.glob('*poses*'))) == 1 and ClipStore(tmp_path)[0].max() == 2


def test_a_store_that_is_in_use_can_be_replaced_on_windows(tmp_path):
    old = write_store(tmp_path, [clip(value=1)], ARM)

    with like_windows(tmp_path) as refused:
        assert [write_store(tmp_path, [clip(value=n)], ARM)[0].max() for n in (1, 2)] == [1, 2]
        assert old[0].max() == 1 and len(refused) == 2
        del old
        write_store(tmp_path, [clip(value=3)], ARM)

    assert len(list(tmp_path.glob('*poses*'))) == 1


@pytest.mark.parametrize('name', ['notes.txt', INDEX])
def test_other_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('mine')

    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match='is not a clip store'):
            write_store(target, [clip()], ARM)

    assert [path.read_text() for path in tmp_path.iterdir()] == ['mine']


@pytest.mark.parametrize('pattern', ['poses-*', INDEX])
@pytest.mark.parametrize('kept', [None, 0, 40])
def test_a_damaged_store_is_refused_and_can_be_made_again(tmp_path, pattern, kept):
    write_store(tmp_path, [clip()], ARM)
    (file,) = tmp_path.glob(pattern)
    file.unlink() if kept is None else file.write_bytes(file.read_bytes()[:kept])

    with pytest.raises(InputError, match=r'not a whole clip store.*mmossar prepare'):
        ClipStore(tmp_path)

    assert len(write_store(tmp_path, [clip()], ARM)) == 1


@pytest.mark.parametrize(
    'change',
    [
        *(dict(labels=[]), dict(names=[[]]), dict(people=[10**30]), dict(originals=[1])),
        *(dict(subsets=dict(train=[-1])), dict(subsets=1), dict(layout='nothing')),
        *(dict(fps=[]), dict(fps=[0]), dict(modality='sound'), dict(layout={})),
    ],
)
def test_an_index_that_does_not_add_up_is_refused_by_name(tmp_path, change):
    write_store(tmp_path, [clip()], ARM)
    (tmp_path / INDEX).write_text(json.dumps(json.loads((tmp_path / INDEX).read_text()) | change))

    with pytest.raises(InputError, match=f'{tmp_path.name} is not a whole clip store'):
        ClipStore(tmp_path)


def test_a_store_of_another_version_is_refused(tmp_path):
    (tmp_path / INDEX).write_text(json.dumps(dict(mmossar_store=99)))

    with pytest.raises(InputError, match='version 99'):
        ClipStore(tmp_path)
