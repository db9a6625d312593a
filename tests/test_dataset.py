"""A data set from a store and indices, and its batches."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from fitted import KNOWN, acted
from torch.testing import assert_close

from mmossar import InputError, Layout
from mmossar.benchmark.grid import Task
from mmossar.benchmark.keys import keys_of
from mmossar.benchmark.results import Keys
from mmossar.datasets.dataset import Dataset
from mmossar.datasets.store import MemoryStore
from mmossar.datasets.synthetic import LAYOUT
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.checks import has_custom_parts
from mmossar.engine.config import override
from mmossar.engine.inference import infer
from mmossar.engine.recipe import recipe
from mmossar.engine.resolve import resolve
from mmossar.engine.training import run
from mmossar.registry import STREAMS

CLIPS, LABELS, _ = acted(range(3))


def dataset(clips=CLIPS, labels=LABELS, **indices):
    store = MemoryStore([clip[None] for clip in clips], Layout.of(LAYOUT), labels)
    return Dataset.from_indices(store, KNOWN, indices, people=1, frames=8)


def test_no_subset_holds_a_copy_of_a_held_out_or_test_clip():
    subsets = dict(train=range(8), held=[8, 12], test=[9, 13], target=[10, 14])
    copies = [CLIPS[0], CLIPS[5], CLIPS[9]]

    data = dataset(CLIPS + copies, [*LABELS, LABELS[0], LABELS[5]], **subsets)

    assert data.train.ids.tolist() == [1, 2, 3, 4, 6, 7] and data.target.ids.tolist() == [10]
    assert [KNOWN[k] for k in data.train.labels] == [LABELS[i] for i in data.train.ids]


def test_training_and_test_indices_may_not_overlap():
    with pytest.raises(InputError, match='1 clips, such as 7, are in both'):
        len(dataset(train=range(8), test=range(7, 12)).test)


def test_a_batch_arrives_in_the_data_sets_axes():
    clips = dataset(train=range(4)).train

    turned = replace(clips, layout=replace(clips.layout, axes='x z y')).batch().poses

    assert_close(turned, clips.batch().poses[..., [0, 2, 1]])


def test_indices_train_as_a_config_does(motions, tmp_path):
    cfg = tiny.config(motions, tmp_path / 'config', 'tempo', 'tempo')
    configured = resolve(cfg)
    train, known = configured.data.train, configured.data.known
    store = MemoryStore(train.store, train.store.layout, train.store.labels)
    data = Dataset.from_indices(
        pickle.loads(pickle.dumps(store)), known, dict(train=train.ids), people=1, frames=8
    )

    final = run(resolve(override(cfg, dict(work_dir=str(tmp_path / 'indices'))), data))

    assert_close(tiny.weights(final), tiny.weights(run(configured)), rtol=0, atol=0)
    assert Checkpoint.load(final).clips == list(map(str, train.ids))


@pytest.mark.parametrize('parts', [(), ('softmax',)], ids=['tempo', 'softmax'])
def test_a_long_clip_pads_no_other_and_answers_as_it_does_alone(parts):
    clips = [*CLIPS[:5], np.resize(CLIPS[5], (4000, 20, 3)), *CLIPS[6:]]
    data = dataset(clips, train=range(12))
    network = resolve(override(recipe(*parts), dict(data={})), data).build_model()

    together = infer(network, data.train).features
    alone = torch.cat([infer(network, data.train[[row]]).features for row in range(12)])

    assert data.train.batch().poses.shape[2] == max(map(len, [*clips[:5], *clips[6:]]))
    assert_close(together, alone, rtol=1e-4, atol=1e-4)


def test_clips_that_are_all_long_stay_in_one_batch():
    clips = [np.resize(clip, (2000 + 500 * n, 20, 3)) for n, clip in enumerate(CLIPS[:4])]

    batch = dataset(clips, LABELS[:4], train=range(4)).train.batch()

    assert batch.lengths.tolist() == [2000, 2500, 3000, 3500] and not batch.long


def test_only_a_part_from_elsewhere_is_custom(monkeypatch):
    monkeypatch.setitem(STREAMS.module_dict, 'jerk', lambda joints, parents: joints)

    assert not has_custom_parts(override(recipe(), {'scorer.type': 'KNN'}))
    assert has_custom_parts(override(recipe(), {'method.streams': ['joint', 'jerk']}))


@pytest.mark.parametrize(
    ('method', 'keys'),
    [
        ('softmax', Keys('d280e154bf199d7d', '5ed9a62e6b7f95aa')),
        ('dann', Keys('149d3d5d1876771c', '351a72e5236bd57c')),
    ],
)
def test_a_config_has_the_keys_that_the_first_release_gave_it(method, keys):
    """Otherwise an earlier results folder would be trained again."""
    experiment = resolve(tiny.config(Path(__file__).with_name('stored') / 'store-1', 'w', method))

    assert keys_of(Task(experiment, experiment.cfg.scorer), experiment.data.digest) == keys
