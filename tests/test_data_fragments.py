import itertools
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from rawfiles import write_dataset

from mmossar.datasets.prepare import prepare
from mmossar.datasets.protocols import open_set_data
from mmossar.structures import UNKNOWN

FOLDER = Path(__file__).parents[1] / 'configs/_base_/datasets'
# Known and unknown classes.
SIZES = dict(
    ntu60=(40, 20), ntu120=(30, 90), smarthome=(13, 18), utd=(18, 9), msr=(13, 7), ucla=(7, 3)
)
REAL = dict(utd='utd_mhad', msr='msr_action3d', ucla='nw_ucla')


def fragment(name):
    return runpy.run_path(str(FOLDER / f'{name}.py'))['data']


def every_cell(data):
    for protocol, split in itertools.product(data['protocols'], data['splits']):
        yield protocol, split, open_set_data(**data | dict(protocol=protocol, split=split))


def check_subsets(cell):
    store, train, test = cell.train.store, cell.train, cell.test
    known = list(range(len(cell.known)))

    assert sorted(set(train.labels)) == known
    assert set(test.labels) == {UNKNOWN, *known}
    assert not set(store.originals[train.ids]) & set(store.originals[test.ids])
    for clips in (train, test):
        for clip, number in zip(clips.ids, clips.labels):
            label = store.labels[clip]
            assert label not in cell.known if number == UNKNOWN else label == cell.known[number]


@pytest.mark.parametrize('name', SIZES)
def test_every_protocol_and_split_opens_from_raw_files(name, tmp_path, monkeypatch):
    monkeypatch.setenv('MMOSSAR_DATA', str(tmp_path))
    write_dataset(name, tmp_path / name, frames=2)

    for protocol, split, cell in every_cell(fragment(name)):
        check_subsets(cell)
        sizes = (8, 11) if (name, protocol) == ('smarthome', 'cv') else SIZES[name]
        sizes = (10, 50) if split.startswith('ten') else sizes
        assert (len(cell.train), len(cell.test)) == (2 * sizes[0], 2 * sum(sizes))
        if (name, protocol) != ('ntu120', 'cv'):  # which divides by setup
            apart = np.array(
                cell.train.store.subjects if protocol == 'cs' else cell.train.store.views
            )
            assert not set(apart[cell.train.ids]) & set(apart[cell.test.ids])


def as_pickle(store, folder):
    entries = [
        dict(frame_dir=name, label=label, keypoint=poses)
        for name, label, poses in zip(store.names, store.labels, store)
    ]
    split = {subset: [store.names[i] for i in rows] for subset, rows in store.subsets.items()}
    (folder / 'ntu60_3danno.pkl').write_bytes(pickle.dumps(dict(split=split, annotations=entries)))


def as_npz(store, folder):
    poses = np.zeros((len(store), 4, 2, 25, 3), np.float32)
    for row, clip in zip(poses, store):
        row[: clip.shape[1], : len(clip)] = clip.swapaxes(0, 1)
    x, y = poses.reshape(len(store), 4, 150), np.eye(60)[store.labels]
    for stem, protocol in dict(NTU60_CS='xsub', NTU60_CV='xview').items():
        train, test = (store.subsets[f'{protocol}_{subset}'] for subset in ('train', 'val'))
        np.savez(folder / stem, x_train=x[train], y_train=y[train], x_test=x[test], y_test=y[test])


@pytest.mark.parametrize('convert', [as_pickle, as_npz])
def test_converted_ntu_gives_the_batches_of_the_raw_files(convert, tmp_path):
    raw = prepare(write_dataset('ntu60', tmp_path / 'raw', frames=2), tmp_path / 'store')
    (tmp_path / 'converted').mkdir()
    convert(raw, tmp_path / 'converted')

    for protocol, subset in itertools.product(['cs', 'cv'], ['train', 'test']):
        found, expected = (
            getattr(
                open_set_data(**fragment('ntu60') | dict(store=path, protocol=protocol)), subset
            )
            for path in (tmp_path / 'converted', raw.path)
        )
        assert np.array_equal(found.labels, expected.labels)
        assert found.batch().poses.equal(expected.batch().poses)


@pytest.mark.parametrize('name', SIZES)
def test_splits_differ_and_every_class_has_its_own_name(name):
    data = fragment(name)

    assert len({frozenset(s['known']) for s in data['splits'].values()}) == len(data['splits'])
    assert len(set(data.get('names', data['classes']))) == len(data['classes']) == sum(SIZES[name])


@pytest.mark.parametrize('name', SIZES)
def test_splits_equal_the_reference_lists(name, shared):
    if name in REAL:
        expected = json.loads((shared / 'data/splits.json').read_text())[REAL[name]]
    else:
        published = json.loads((shared / 'spec/splits.json').read_text())
        ten = published['ntu60_10known']['splits'] if name == 'ntu60' else {}
        expected = published[name]['splits'] | {f'ten{key}': split for key, split in ten.items()}
    data = fragment(name)

    assert data['splits'].keys() == expected.keys()
    for key, split in expected.items():
        assert data['splits'][key]['known'] == split['known']
        assert sorted(split['known'] + split['unknown']) == data['classes']


@pytest.mark.parametrize('name', REAL)
def test_no_real_clip_nor_a_copy_is_in_both_subsets(name, shared, tmp_path):
    data = fragment(name)
    prepare(shared / 'data' / REAL[name], tmp_path, data['layout'])

    for _, _, cell in every_cell(data | dict(store=str(tmp_path))):
        check_subsets(cell)
