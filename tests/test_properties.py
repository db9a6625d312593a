"""What holds for any input, of every registered reader, transform, stream and metric."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rawfiles
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from posefiles import WRITERS, by_frame, keypoints
from tiny import taking
from torch.testing import assert_close

from mmossar import InputError, Layout
from mmossar.datasets.store import write_store
from mmossar.evaluation import open_set_metrics
from mmossar.formats import Clip, read_clips, read_inputs
from mmossar.formats.reader import PoseReader
from mmossar.registry import METRICS, READERS, STREAMS, TRANSFORMS
from mmossar.structures import Batch

LAYOUT = Layout(['hip', 'spine', 'head', 'left_hand', 'right_hand'], [1, 1, 1, 2, 2])
FORMATS = [name for name in READERS.names() if issubclass(READERS.find(name), PoseReader)]
SPLICES = [b'', b'0', b'-1', b'9' * 12, b'1e38', b'nan', b'null', b'[]', b'"', b',', b'\n', b'\xff']
seeds = st.integers(0, 2**16)


def examples(count):
    return settings(
        derandomize=True, deadline=None, max_examples=count, suppress_health_check=[*HealthCheck]
    )


def small_file(name, folder):
    """Write three frames in a reader's format, and return the file that holds them."""
    if name in FORMATS:
        layout, write = WRITERS[name]
        path = write(folder / 'clip', by_frame(keypoints(layout, 3, 2).astype(float).round(1)))
        return min(path.iterdir()) if path.is_dir() else path
    path = folder / READERS.find(name).example
    poses = rawfiles.motion(0, np.random.default_rng(0), 2, 3).round(1)
    rows = poses.swapaxes(0, 1).reshape(1, 3, 150)
    dict(
        CTRGCN=lambda: np.savez(path, x_train=rows, y_train=[0], x_test=rows, y_test=[0]),
        MMAction=lambda: path.write_bytes(
            pickle.dumps([dict(frame_dir='a', keypoint=poses[:, :1])])
        ),
        MSR=lambda: rawfiles.write_msr(path, poses[0, :, :20]),
        NTU=lambda: rawfiles.write_skeleton(path, poses),
        Smarthome=lambda: rawfiles.write_smarthome(path, poses[0, :, :13]),
        Store=lambda: write_store(folder, [Clip('a', poses, 0)], 'ntu25'),
        UCLA=lambda: rawfiles.write_ucla(path, poses[0, :, :20]),
        UTD=lambda: rawfiles.write_utd(path, poses[0, :, :20]),
    )[name]()
    return path


@pytest.mark.parametrize('name', READERS.names())
def test_a_damaged_file_gives_clean_clips_or_is_refused_by_name(name, tmp_path):
    path = small_file(name, tmp_path)
    whole = path.read_bytes()
    assert not next(read_clips(tmp_path, layout=Layout.of('coco17'))).skip
    edit = st.tuples(st.integers(0, len(whole)), st.integers(0, 8), st.sampled_from(SPLICES))

    @examples(25)
    @given(st.lists(edit, min_size=1, max_size=3))
    def check(edits):
        content = whole
        for at, removed, added in edits:
            content = content[:at] + added + content[at + removed :]
        path.write_bytes(content)
        try:
            clips = list(read_clips(tmp_path, layout=Layout.of('coco17')))
        except InputError as error:
            assert str(tmp_path) in str(error)
            return
        for clip in clips:
            assert clip.poses.dtype == np.float32 and np.isfinite(clip.poses).all()
            assert clip.skip or clip.poses.any((0, 2, 3)).all()

    check()


def misshapen(value, others):
    """Copies of nested lists and dicts, each with one part left out or of another type."""
    yield from others
    if isinstance(value, dict):
        for key in value:
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: new} for new in misshapen(value[key], others))
    elif isinstance(value, list) and value:
        yield from ([new, *value[1:]] for new in misshapen(value[0], others))


@pytest.mark.parametrize('name', READERS.names())
def test_content_of_another_shape_is_read_or_refused_by_name(name, tmp_path):
    path, others = small_file(name, tmp_path), [None, 1, 'a', [], [None], dict(a=1)]
    if path.suffix == '.json':
        contents = (json.dumps(c).encode() for c in misshapen(json.loads(path.read_text()), others))
    elif name == 'MMAction':
        (entry,) = pickle.loads(path.read_bytes())
        entry |= dict(keypoint_score=entry['keypoint'][..., 0], img_shape=(4, 5), label=1)
        whole = dict(split=dict(train=['a']), annotations=[entry])
        contents = map(pickle.dumps, misshapen(whole, [*others, np.ones(3)]))
    else:
        pytest.skip('The format has no nested content.')

    refusals = []
    for content in contents:
        path.write_bytes(content)
        try:
            list(read_clips(tmp_path, layout=Layout.of('coco17')))
        except InputError as error:
            refusals.append(str(error))

    assert refusals and all(str(tmp_path) in message for message in refusals)


@pytest.mark.parametrize('name', FORMATS)
@examples(10)
@given(seed=seeds, frames=st.integers(1, 6), exponent=st.integers(-6, 6), share=st.floats(0, 0.9))
def test_poses_come_back_exactly_whichever_joints_are_missing(
    name, tmp_path, seed, frames, exponent, share
):
    (layout, write), rng = WRITERS[name], np.random.default_rng(seed)
    values = keypoints(layout, frames)
    values[..., :-1] = rng.normal(0, 10.0**exponent, values[..., :-1].shape)
    values[..., 1:, -1] *= rng.random(values[..., 1:, -1].shape) >= share
    shutil.rmtree(tmp_path / 'clip', ignore_errors=True)

    (clip,) = read_inputs(write(tmp_path / 'clip', by_frame(values)), layout)

    assert_array_equal(clip.poses, values[..., :-1] * (values[..., -1:] > 0))


@st.composite
def batches(draw):
    """Padded clips of any length, unit and coordinates, with joints and people missing."""
    lengths = torch.tensor(draw(st.lists(st.integers(1, 40), min_size=1, max_size=4)))
    torch.manual_seed(draw(seeds))
    shape = len(lengths), 2, int(lengths.max()), len(LAYOUT.joints)
    seen = torch.rand(shape) >= draw(st.sampled_from([0, 0.3]))
    seen &= (torch.rand(len(lengths), 2) < 0.5)[..., None, None] | torch.tensor(
        [[[1]], [[0]]]
    ).bool()
    seen[:, 0, :, :3] = True
    seen &= (torch.arange(shape[2]) < lengths[:, None])[:, None, :, None]
    unit = draw(st.sampled_from([1e-3, 1.0, 1e3]))
    poses = unit * (5 + torch.randn(*shape, draw(st.integers(2, 3)))) * seen[..., None]
    ids = torch.arange(len(lengths))
    return Batch(poses, lengths, seen.flatten(2).any(2), ids, ids, len(ids))


@pytest.mark.parametrize('name', taking('skeletons', TRANSFORMS))
@examples(15)
@given(batch=batches(), frames=st.integers(1, 20))
def test_a_transform_is_finite_and_in_testing_blind_to_the_other_clips(name, batch, frames):
    context = dict(layout=LAYOUT, frames=frames, seed=0, people=2, channels=batch.poses.shape[-1])
    transform = TRANSFORMS.build(dict(type=name), **context)
    before = batch.poses.clone()
    fields = 'poses', 'lengths', 'present', 'labels', 'ids'
    last = replace(batch, **{field: getattr(batch, field)[-1:] for field in fields})

    trained, tested = transform.train()(batch), transform.eval()(batch)

    assert torch.equal(batch.poses, before)
    for changed in trained, tested:
        assert changed.poses.isfinite().all() and changed.lengths.max() <= changed.poses.shape[2]
        assert not changed.poses[~changed.present].any()
    close = dict(rtol=1e-4, atol=1e-4 * tested.poses.abs().max().item())
    assert_close(transform(last).poses, tested.poses[-1:], **close)


@pytest.mark.parametrize('name', STREAMS.names())
@examples(15)
@given(batch=batches())
def test_a_stream_is_finite_and_treats_each_person_alone(name, batch):
    stream, parents = STREAMS.find(name), torch.tensor(LAYOUT.parents)

    found = stream(batch.poses, parents)

    assert found.isfinite().all() and not found[~batch.present].any()
    assert_close(stream(batch.poses[-1:, :1], parents), found[-1:, :1])


@examples(50)
@given(
    known=st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(-3, 3)), min_size=1),
    unknown=st.lists(st.tuples(st.just(-1), st.integers(0, 2), st.integers(-3, 3)), min_size=1),
    threshold=st.integers(-4, 4),
    seed=seeds,
)
def test_a_metric_is_a_share_that_ignores_the_order_of_clips_and_the_scale_of_scores(
    known, unknown, threshold, seed
):
    clips = np.array(known + unknown)
    labels, classes, scores = np.random.default_rng(seed).permutation(clips).T

    found = open_set_metrics(*clips.T, threshold)

    assert sorted(found) == METRICS.names()
    assert all(0 <= value <= 100 + 1e-9 for value in found.values())
    assert open_set_metrics(labels, classes, 2.0**scores, 2.0**threshold) == pytest.approx(found)
