"""Fractions of a landscape image and of a portrait one get the same answer."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from fitted import KNOWN, NEW, UNTRAINED, acted, scores
from hypothesis import given, settings
from hypothesis import strategies as st

import mmossar
from mmossar import Layout
from mmossar.benchmark.conditions import LANDSCAPE, PORTRAIT, as_fractions
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT
from mmossar.engine.ensemble import unlabelled
from mmossar.formats import Recording
from mmossar.poses.clips import to_clips, to_frames
from mmossar.poses.fractions import is_fractional
from mmossar.registry import TRANSFORMS
from mmossar.runtime.inputs import Inputs
from mmossar.transforms.proportions import fit_proportions

KINECT = Layout.of(LAYOUT)
IMAGE = replace(KINECT, axes='-x -y z', on_image=True)
CLIPS, LABELS, SUBJECTS = acted(range(8))
OTHERS, _, _ = acted([8, 9], [*KNOWN, NEW])


def filmed(clips, aspect):
    return [as_fractions(clip[None], KINECT, aspect).astype(np.float32) for clip in clips]


def corrected(training, poses):
    part = TRANSFORMS.build(fit_proportions(training, IMAGE), layout=IMAGE)
    return part(unlabelled(torch.tensor(poses[None]), torch.ones(1).long())).poses[0].numpy()


def shape(poses):
    """The extents along x and z over that along y."""
    x, y, z = np.ptp(poses[poses.any(-1)], axis=0)
    return np.array([x, z]) / y


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.floats(PORTRAIT, LANDSCAPE), st.sets(st.integers(4, 19), max_size=8))
def test_every_image_gives_the_same_proportions(aspect, missing):
    usual, other = (filmed(OTHERS[:1], each)[0] for each in (LANDSCAPE, aspect))
    usual[:, :, list(missing)] = other[:, :, list(missing)] = 0

    first, second = (corrected(filmed(CLIPS, LANDSCAPE), poses) for poses in (usual, other))

    assert shape(second) == pytest.approx(shape(first), rel=1e-3)
    assert shape(first) == pytest.approx(shape(usual), rel=0.5 if missing else 0.2)
    assert np.array_equal(second.any(-1), other.any(-1))


def test_training_clips_may_mix_images_and_a_class_may_have_its_own():
    aspects = [PORTRAIT if label == KNOWN[0] else LANDSCAPE for label in LABELS]
    mixed = [filmed([clip], aspect)[0] for clip, aspect in zip(CLIPS, aspects)]

    for poses, wide in zip(mixed[:8], filmed(CLIPS, LANDSCAPE)):
        assert shape(corrected(mixed, poses)) == pytest.approx(shape(wide), rel=0.25)


def test_a_model_of_true_proportions_corrects_fractions_alone():
    training = [1000 * poses for poses in filmed(CLIPS, 1)]
    square, tall = (filmed(OTHERS[:1], aspect)[0] for aspect in (1, PORTRAIT))
    world = square - square.mean((1, 2), keepdims=True)

    for poses in 1000 * square, world:
        assert np.array_equal(corrected(training, poses), poses)
    for poses in tall, IMAGE.mirrored(tall):
        assert shape(corrected(training, poses)) == pytest.approx(shape(square), rel=0.2)


def test_a_depth_camera_needs_no_estimate_and_a_webcam_may_miss_the_legs():
    close = filmed(CLIPS[:1], LANDSCAPE)[0] * [1, 2, 1] - [0, 0.15, 0]

    assert fit_proportions([clip[None] for clip in CLIPS], KINECT) is None
    assert close[..., 1].max() > 1.5 and is_fractional(close)


@pytest.mark.parametrize('in_pixels', [True, False])
def test_a_stated_size_gives_pixels_to_a_layout_that_asks_for_them(in_pixels):
    (tall,), layout = filmed(CLIPS[:1], PORTRAIT), replace(IMAGE, in_pixels=in_pixels)
    recording = Recording('tall', tall, image_size=(720, 1280))
    expected = pytest.approx(tall * [720, 1280, 720] if in_pixels else tall, rel=1e-5)

    (clip,) = to_clips(to_clips(recording)[0], layout)

    assert clip.poses == expected and to_clips(clip, layout)[0].poses == expected
    assert np.stack(list(to_frames(recording, layout)), 1) == expected
    assert next(Inputs(layout).pieces(recording, 9)).keypoints == expected


def test_a_model_answers_alike_from_arrays_files_frames_and_its_graph(tmp_path, capsys):
    training = filmed(CLIPS, LANDSCAPE)
    model = mmossar.fit(training, LABELS, IMAGE, SUBJECTS, options=UNTRAINED, verbose=False)
    wide, tall = filmed(OTHERS, LANDSCAPE), filmed(OTHERS, PORTRAIT)
    expected, stream = scores(model, wide), model.stream(window=tall[0].shape[1], stride=1)
    model.save(tmp_path / 'a.mmossar')
    np.save(tmp_path / 'tall.npy', tall[0])
    sized = Recording('tall', tall[0], image_size=(720, 1280))

    assert main(['predict', str(tmp_path / 'a.mmossar'), str(tmp_path / 'tall.npy'), '--json']) == 0
    (raw,) = onnxruntime.InferenceSession(model.graph).run(['score'], dict(keypoints=tall[0][None]))
    live = [stream.push(frame) for frame in tall[0][0]][-1]

    found = json.loads(capsys.readouterr().out)[0]['score'], *raw, live.score, *scores(model, sized)
    assert found == pytest.approx([expected[0]] * 4, abs=1e-3)
    assert scores(model, tall) == pytest.approx(expected, abs=1e-3) and np.ptp(expected) > 0.1
    assert mmossar.load(tmp_path / 'a.mmossar').layout.in_pixels
