import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmossar.registry import LAYOUTS
from mmossar.skeleton import Layout
from mmossar.skeleton.convert import convert
from mmossar.utils.errors import InputError

BODIES = [name for name in LAYOUTS.names() if 'left_hip' in Layout.of(name).joints]
ARMS = dict(joints=['neck', 'left_hand', 'right_hand'], parents=[0, 0, 0])


def bones(layout):
    names = layout.joints
    return {frozenset([names[joint], names[up]]) for joint, up in enumerate(layout.tree)} - {
        frozenset([names[layout.root]])
    }


@pytest.mark.parametrize('name', LAYOUTS.names())
def test_a_layout_survives_json(name):
    layout = Layout.of(name)

    assert layout.name == name
    assert Layout.of(json.loads(json.dumps(layout.as_dict()))) == layout


@pytest.mark.parametrize('name', BODIES)
def test_swapping_left_and_right_keeps_the_tree(name):
    layout = Layout.of(name)
    mirror = np.arange(len(layout.joints))
    left, right = np.transpose(layout.pairs)
    mirror[left], mirror[right] = right, left

    assert all(layout.joints[joint].startswith('left_') for joint in left)
    assert 2 * len(left) == sum(j.startswith(('left_', 'right_')) for j in layout.joints)
    assert np.array_equal(mirror[list(layout.parents)], np.array(layout.parents)[mirror])


def test_the_three_kinect_orders_are_one_skeleton():
    kinect, utd, msr = map(Layout.of, ['kinect20', 'utd20', 'msr20'])

    assert bones(kinect) == bones(utd) == bones(msr)
    assert utd.parents == (1, 2, 3, 3, 1, 4, 5, 6, 1, 8, 9, 10, 3, 12, 13, 14, 3, 16, 17, 18)
    assert msr.parents == (2, 2, 3, 6, 6, 6, 6, 0, 1, 7, 8, 9, 10, 4, 5, 13, 14, 15, 16, 2)
    assert [layout.joints.index('right_hand') for layout in (kinect, utd, msr)] == [11, 11, 12]


def test_clips_are_centred_on_the_spine_or_else_the_root():
    assert (Layout.of('ntu25').centre, Layout.of('ntu25').root) == (1, 20)
    assert Layout(['hand', 'elbow'], [1, -1]).centre == 1


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 5).flatmap(lambda n: st.lists(st.integers(0, n - 1), min_size=n, max_size=n)))
def test_parents_are_accepted_exactly_when_they_form_one_tree(parents):
    roots = [joint for joint, up in enumerate(parents) if joint == up]
    reached = set(roots[:1])
    for _ in parents:
        reached |= {joint for joint, up in enumerate(parents) if up in reached}
    joints = [f'j{joint}' for joint in range(len(parents))]

    if len(reached) == len(parents):
        assert Layout(joints, np.array(parents)).root == roots[0]
    else:
        with pytest.raises(InputError, match='one tree'):
            Layout(joints, parents)


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        (dict(joints=['a', 'b', 'a']), 'repeats'),
        (dict(parents=[0, 0]), 'one parent for each joint'),
        (dict(parents=[0, 0, 3]), 'from 0 to 2'),
        (dict(parents=[0, 0, 0.5]), 'from 0 to 2'),
        (dict(parents=[None, 'neck', 'nose']), 'from 0 to 2'),
        (dict(pairs=[(1, 3)]), 'pairs'),
        (dict(pairs=[(1, 2), (0, 1)]), 'pairs'),
        (dict(dims=4), 'dims is 4'),
        (dict(edges=[]), 'edges'),
    ],
)
def test_a_wrong_layout_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Layout.of(ARMS | change)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'ntu25'"):
        Layout.of('ntu-25')


@pytest.mark.parametrize('source', BODIES)
@pytest.mark.parametrize('target', ['coco17', 'kinect20'])
def test_a_conversion_keeps_the_length_of_a_named_bone_or_is_refused(source, target):
    source, target = Layout.of(source), Layout.of(target)
    poses = np.random.default_rng(0).normal(size=(len(source.joints), source.dims))

    def forearm(poses, layout):
        elbow, wrist = (poses[layout.joints.index(f'left_{part}')] for part in ('elbow', 'wrist'))
        return np.linalg.norm((wrist - elbow)[: target.dims])

    if source.dims == target.dims or source.on_image:
        moved = convert(poses, source, target)
        assert forearm(moved, target) == pytest.approx(forearm(poses, source), 1e-5)
    else:
        with pytest.raises(InputError, match='2-D and 3-D do not mix'):
            convert(poses, source, target)


def test_a_midpoint_needs_both_of_its_ends():
    poses = np.arange(1.0, 35).reshape(17, 2)
    poses[11] = 0

    moved = convert(poses, Layout.of('coco17'), Layout.of('body25'))

    assert moved[1].tolist() == poses[5:7].mean(0).tolist()
    assert np.flatnonzero(~moved.any(1)).tolist() == [8, 12, *range(19, 25)]


def test_mediapipe_is_turned_upright_for_a_kinect():
    poses = np.tile([1.0, 2.0, 3.0], (33, 1))

    assert (
        convert(poses, Layout.of('mediapipe33'), Layout.of('ntu25')).tolist() == [[-1, -2, 3]] * 25
    )


def test_too_few_shared_joints_are_refused():
    with pytest.raises(InputError, match='only 17 of those joints'):
        convert(np.ones((17, 2)), Layout.of('coco17'), Layout.of('wholebody133'))
