"""The methods as whole configs."""

import pytest
import tiny
import torch

from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.recipe import recipe
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.utils.errors import InputError

ONE_BLOCK = {'backbone.widths': [12], 'backbone.strides': [2]}


def config(store, work_dir, method, options=()):
    return tiny.config(store, work_dir, method, 'tempo', ONE_BLOCK | dict(options))


@pytest.mark.parametrize(
    'method, head',
    [
        ('mcdv', dict(type='DropoutHead')),
        ('dear', dict(type='EvidentialHead')),
        ('rpl', dict(type='RPLHead', temperature=1.0)),
    ],
)
def test_a_checkpoint_keeps_the_head_that_its_fragment_had(method, head, motions, tmp_path, capsys):
    before, now = (config(motions, tmp_path, method) for _ in range(2))
    before.method.head = head
    final = train(before)

    (found,), (expected,) = (evaluate(cfg, final).values() for cfg in (now, before))

    assert found.scores.tolist() == expected.scores.tolist()
    assert capsys.readouterr().err.count('keeps its head') == 1
    with pytest.raises(InputError, match='another run'):
        train(now, resume=True)


def test_the_three_losses_train_beside_another_head_and_pmal_scores_it(motions, tmp_path):
    options = {f'method.losses.{name.lower()}.type': name for name in ('RPL', 'ARPL', 'PMAL')}
    options |= {'method.head.type': 'CosineHead', 'method.streams': ['joint', 'bone']}
    cfg = config(motions, tmp_path, 'softmax', options)
    before = resolve(cfg).build_model().state_dict()

    after = Checkpoint.load(final := train(cfg)).state_dict

    own = [key for key in after if key.startswith('losses.')]
    assert len(own) == 12 and not any(torch.equal(before[key], after[key]) for key in own)
    assert len(set(evaluate(cfg, final, ['PMAL'])['PMAL'].scores)) > 1


@pytest.mark.parametrize(
    'method, options, message',
    [
        ('tempo', {'method.losses.own.type': 'PMAL'}, 'to be PrototypeMining, not TimeOrder'),
        ('pmal', {'method.losses.own.type': 'PMAL'}, 'one set of prototypes'),
        ('pmal', {'method.head.type': 'LinearHead'}, 'one set of prototypes'),
    ],
)
def test_prototypes_need_mining_and_one_holder(method, options, message, motions, tmp_path):
    with pytest.raises(InputError, match=message):
        resolve(config(motions, tmp_path, method, options)).build_model()


def test_the_papers_crossmax_trains_with_the_paper_s_settings(motions, tmp_path):
    paper = config(motions, tmp_path, 'crossmax_paper')
    assert len(set(evaluate(paper, train(paper))['CrossMax'].scores)) > 1
    mmd = dict(type='CrossMMD', weight=0.1 / 2, source='features', octave=0)
    assert paper.method.losses == dict(mmd=mmd) and len(paper.method.streams) == 3
    assert paper.scorer == dict(type='CrossMax', k=1, form='paper')


def test_fit_trains_a_published_method_for_400_steps_however_few_the_clips():
    for method in set(tiny.METHODS) - {'motion'}:
        assert recipe(method).train_cfg.min_steps >= 400
