"""``explain`` names the limb and the frames that were changed, and little else."""

import functools
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from fitted import KNOWN, NEW, acted, everyone, fitted_model
from limbs import LIMBS, hits, in_pixels, turned
from postures import act, make_model, nobody, write_clips
from scipy.spatial.transform import Rotation
from stored_files import FOLDER
from test_install import COMMANDS, light

import mmossar
from mmossar import InputError, Layout
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT
from mmossar.formats import Clip
from mmossar.runtime import Prediction
from mmossar.runtime.explanations import explain
from mmossar.runtime.templates import body_of, make_templates, read_templates
from mmossar.skeleton.parts import named_parts
from mmossar.utils.registry import LAYOUTS
from mmossar.visualization.explanation import explanation_plot

KINECT = Layout.of(LAYOUT)
ACCEPTED = Prediction('clip', 'class', 'class', 0.0, None, 0)
ACTIONS = sorted({clip.label for clip in everyone()})


def explainer(clips, layout=KINECT, people=1, prediction=ACCEPTED, manifest=None):
    """Explain poses [M, T, V, C] by the one class of ``clips``, as it would be stored."""
    stored = make_templates(layout, people, clips, [0] * len(clips), manifest)
    (template,) = read_templates(stored, layout, people, 1)
    body = body_of(layout, people, manifest or {}, 0)
    return lambda poses, **facts: explain(prediction, Clip('clip', poses, **facts), body, template)


def performed(action, people):
    return [clip[None] for clip in next(acted(people, [action]))]


@functools.cache
def of_action(action):
    return explainer(performed(action, range(10)))


def places(explanation):
    return [(each.person, each.part, each.kind) for each in explanation.differences]


@pytest.mark.parametrize('dims', [3, 2])
def test_the_changed_limb_and_stretch_are_named_first_and_a_usual_clip_has_nothing(dims):
    layout, view = replace(KINECT, dims=dims), in_pixels if dims == 2 else np.asarray
    rng, found, quiet = np.random.default_rng(0), [], []
    for action in ACTIONS:
        explained = explainer([view(clip) for clip in performed(action, range(10))], layout)
        for clip in map(view, performed(action, range(10, 14))):
            quiet.append(not explained(clip).differences)
            found += [hits(explained, clip, layout, limb, 90, rng) for limb in LIMBS]

    right_limb, right_stretch = np.mean(found, 0)
    print(f'{len(found)} clips: {right_limb=:.1%}, {right_stretch=:.1%}, {np.mean(quiet)=:.1%}')
    assert right_limb > 0.85 and right_stretch > 0.8
    assert np.mean(quiet) > 0.85


def test_a_mirror_image_differs_only_in_a_class_with_a_side_and_its_own_limb_is_named():
    waves, (clip,) = performed('wave', range(10)), performed('wave', [11])
    both_hands = [KINECT.mirrored(each) for each in waves[:4]] + waves[4:]
    sided, either = (explainer(waves, manifest=dict(sided=own)) for own in ([0], []))
    odd = clip.copy()
    odd[:, 10:25, KINECT.joints.index('left_ankle')] += 0.5

    assert sided(KINECT.mirrored(clip)).differences
    for explained in either, explainer(both_hands, manifest=dict(sided=[])):
        assert not explained(clip).differences and not explained(KINECT.mirrored(clip)).differences
        assert explained(odd).differences[0].part == 'left leg'
        assert explained(KINECT.mirrored(odd)).differences[0].part == 'right leg'


def test_fractions_of_a_portrait_image_are_explained_as_the_model_sees_them():
    pixels = [in_pixels(clip) for clip in performed('wave', range(12))]
    layout, (*usual, clip) = replace(KINECT, dims=2), [x - x.min((0, 1, 2)) + 9 for x in pixels]
    wide, tall = (clip / clip.max() / sides for sides in ([3.2, 1], [1, 3.2]))
    manifest = dict(training=dict(model=dict(transforms=dict(proportions=dict(always=False)))))
    plain, explained = explainer(usual, layout), explainer(usual, layout, manifest=manifest)

    assert plain(tall).differences
    assert not explained(wide).differences and not explained(tall).differences


@pytest.mark.parametrize('name', sorted({*LAYOUTS.names()} - {'frame'}))
def test_each_part_of_each_layout_is_named_when_it_alone_moves(name):
    layout = Layout.of(name)
    shape, (parts, part_of) = (len(layout.joints), layout.dims), named_parts(layout)
    explained = explainer([act(0, 40, seed, *shape)[None] for seed in range(5)], layout)
    paths = np.linalg.inv(
        np.eye(shape[0]) - np.eye(shape[0])[list(layout.tree)] * (part_of > 0)[:, None]
    )

    for index, part in enumerate(parts[1:], 1):
        clip = act(0, 40, 9, *shape)[None]
        clip[0, 10:20, :, 1] += 120 * paths @ (part_of == index)
        first = explained(clip).differences[0]

        assert first.part == part
        assert abs(first.start - 10) <= 2 and abs(first.stop - 20) <= 2


def test_parts_follow_the_anatomy_whatever_the_root_and_else_the_branches():
    def joints_of(layout, part):
        parts, part_of = named_parts(layout := Layout.of(layout))
        return {joint for joint, own in zip(layout.joints, part_of) if parts[own] == part}

    dog = dict(
        joints=['chest', 'rump', 'tail1', 'tail2', 'paw0', 'a', 'b'], parents=[0, 0, 1, 2, 1, 0, 5]
    )

    assert joints_of('coco17', 'left leg') == {'left_knee', 'left_ankle'}
    assert joints_of('coco17', 'head') == {'left_eye', 'right_eye', 'left_ear', 'right_ear'}
    assert {'neck', 'pelvis', 'left_hip'} < joints_of('smarthome15', 'torso')
    assert {'right_thumb', 'right_hand_tip', 'right_elbow'} < joints_of('ntu25', 'right arm')
    assert len(joints_of('holistic75', 'left hand')) == 21
    assert named_parts(Layout.of(dog))[0] == ['whole body', 'rump', 'tail', 'paw', 'a to b']


def test_place_size_heading_axes_pace_and_rests_are_no_differences():
    clip = performed('kick', [11])[0]
    changed = turned(clip, KINECT, 'left arm', 10, 25, 90, np.random.default_rng(0))
    expected = of_action('kick')(changed).differences
    moved = 1000 * changed @ Rotation.from_rotvec([0, 2, 0]).as_matrix() + 70
    z_up = replace(KINECT, axes='x z -y')
    other_axes = explainer([each @ z_up.basis for each in performed('kick', range(10))], z_up)
    frames = clip.shape[1]
    slow_start = (np.linspace(0, 1, 3 * frames) ** 1.5 * (frames - 1)).round().astype(int)

    for same in of_action('kick')(moved), other_axes(changed @ z_up.basis):
        assert same.differences == tuple(
            replace(each, deviation=pytest.approx(each.deviation, 1e-3)) for each in expected
        )
    assert expected[0].part == 'left arm'
    for order in slow_start, np.r_[[0] * 20, :frames, [-1] * 20], np.r_[:frames:6]:
        assert not of_action('kick')(clip[:, order]).differences


def test_a_rejected_clip_in_which_nothing_stands_out_names_its_greatest_difference():
    clips = performed('wave', range(12))
    rejected = explainer(clips[:10], prediction=replace(ACCEPTED, label=None))
    faint = turned(clips[11], KINECT, 'left leg', 5, 25, 15, np.random.default_rng(0))

    assert places(of_action('wave')(faint)) == []
    assert places(rejected(faint)) == [(0, 'left leg', 'slight')]
    assert rejected(faint).lines()[0].endswith('which known clips reach too')


def test_frames_count_those_of_nobody_and_seconds_follow_the_rate():
    clip = turned(
        performed('bow', [11])[0], KINECT, 'left arm', 10, 25, 90, np.random.default_rng(0)
    )
    plain = of_action('bow')(clip).differences[0]

    late = of_action('bow')(np.concatenate([0 * clip[:, :20], clip], 1), fps=10).differences[0]

    assert (late.start, late.stop) == (plain.start + 20, plain.stop + 20)
    assert (plain.seconds, late.seconds) == (None, (late.start / 10, late.stop / 10))
    assert late.joints == ('left_elbow', 'left_wrist', 'left_hand')


def test_an_unseen_limb_is_missing_unless_the_class_lacks_it_too():
    def legless(clip):
        return np.where((named_parts(KINECT)[1] >= 5)[:, None], 0, clip)

    clip = legless(performed('wave', [11])[0])
    from_the_hips_up = explainer([*map(legless, performed('wave', range(10)))])

    assert places(of_action('wave')(clip)) == [
        (0, f'{s} leg', 'missing') for s in ('left', 'right')
    ]
    assert (
        places(from_the_hips_up(clip)) == places(from_the_hips_up(performed('wave', [11])[0])) == []
    )


def pair(person, swapped=False):
    """One waves and one bows, side by side."""
    one, other = (performed(action, [person])[0] for action in ('wave', 'bow'))
    other = other[:, np.linspace(0, other.shape[1] - 1, one.shape[1]).round().astype(int)]
    other = other + (one - other).mean((0, 1, 2)) + [1, 0, 0]
    return np.concatenate([other, one] if swapped else [one, other])


@pytest.mark.parametrize('swapped', [False, True])
def test_the_right_one_of_two_people_is_named_in_either_order(swapped):
    explained = explainer([pair(person, person % 3 == 0) for person in range(10)], people=2)
    clip, rng = pair(11, swapped), np.random.default_rng(0)

    assert places(explained(clip)) == []
    for person in 0, 1:
        changed = clip.copy()
        changed[person] = turned(clip[[person]], KINECT, 'left leg', 8, 22, 90, rng)[0]
        assert places(explained(changed))[0] == (person, 'left leg', 'differs')


def test_a_person_who_is_missing_extra_or_far_away_is_named_once():
    both = explainer([pair(person) for person in range(10)], people=2)
    alone = explainer(performed('wave', range(10)), people=2)
    apart = pair(11) + np.array([0, 3]).reshape(2, 1, 1, 1) * [1, 0, 0]

    assert places(both(pair(11)[:1])) == [(1, 'whole body', 'missing')]
    assert places(alone(pair(11))) == [(1, 'whole body', 'extra')]
    assert places(both(apart)) == [(1, 'whole body', 'differs')]


@pytest.mark.parametrize('frames', [1, 2, 5000])
def test_a_clip_of_any_length_or_of_no_size_is_compared(frames, recwarn):
    clip = performed('bow', [11])[0][:, np.zeros(frames, int)]

    assert all(0 <= d.start < d.stop <= frames for d in of_action('bow')(clip).differences)
    assert 'torso' in [each.part for each in of_action('bow')(clip).differences]
    assert np.isfinite(of_action('bow')(np.ones_like(clip)).comparison.deviations).all()
    assert not recwarn.list


def test_no_mean_is_stored_of_so_few_clips_that_it_would_be_a_recording():
    clips = performed('bow', range(3))
    one_shows_a_head = [clips[0], *(np.where(np.arange(20)[:, None] == 3, 0, c) for c in clips[1:])]

    few, copies, partly = (
        read_templates(make_templates(KINECT, 1, each, [0] * len(each)), KINECT, 1, 1)[0]
        for each in (clips[:2], clips[:1] * 5, one_shows_a_head)
    )

    assert np.isnan([few.mean, copies.mean]).all()
    assert np.isnan(partly.mean).any((0, 1, 3)).tolist() == [joint == 3 for joint in range(20)]
    assert 'fewer than 3 clips' in explainer(clips[:2])(clips[2]).unexplained


@pytest.fixture
def folder(tmp_path):
    """A model of postures, a usual clip, one whose left knee and ankle stray, and one of nobody."""
    model, odd = make_model(['wave', '$b\\ow$', 'kick']), act(1, seed=7)
    clips = [act(k, seed=seed)[None] for k in range(3) for seed in range(4)]
    model.templates = make_templates(model.layout, 1, clips, np.arange(12) // 4)
    model.save(tmp_path / 'model')
    odd[8:20, [13, 15]] += 400
    write_clips(tmp_path, dict(usual=act(1, seed=7), odd=odd, empty=nobody(5)))
    return tmp_path


def predict(folder, *words):
    paths = (folder / word if '.' in word else word for word in words)
    return ['predict', str(folder / 'model'), *map(str, paths), '--explain']


def test_the_command_prints_text_and_json(folder, capsys):
    words = predict(folder, 'usual.npy', 'odd.npy', 'empty.npy')

    assert main(words) == 0
    lines = capsys.readouterr().out.splitlines()
    assert main([*words, '--json']) == 0
    usual, odd, empty = json.loads(capsys.readouterr().out)

    assert lines[1] == '    no body part stands out from $b\\ow$'
    assert 'unknown (nearest' in lines[2] and lines[3].startswith('    left leg, frames ')
    assert lines[-1] == '    not compared: nobody is seen'
    assert (usual['label'], usual['differences'], empty['differences']) == ('$b\\ow$', [], [])
    (first,) = odd['differences']
    assert first['joints'] == ['left_knee', 'left_ankle']
    assert abs(first['start'] - 8) <= 1 and abs(first['stop'] - 20) <= 1


def test_the_light_install_explains(folder):
    codes, errors = light(folder, COMMANDS, [predict(folder, 'odd.npy')])

    assert (codes, errors) == ('[0]', '')


def test_the_picture_marks_the_named_part_and_frames(folder):
    assert main(predict(folder, 'odd.npy', '--plot', 'why.png')) == 0
    (explanation,) = mmossar.load(folder / 'model').explain(folder / 'odd.npy')
    (first,), (parts, _, poses) = explanation.differences, explanation_plot(explanation).get_axes()

    (box,) = parts.patches
    assert (folder / 'why.png').read_bytes().startswith(b'\x89PNG')
    assert (box.get_x(), box.get_x() + box.get_width()) == (first.start, first.stop)
    assert parts.get_yticklabels()[box.get_y()].get_text() == 'left leg'
    assert [len(lines.get_segments()) for lines in poses.collections] == [15, 2, 2]


def test_every_kind_of_difference_and_none_can_be_drawn(tmp_path):
    both = explainer([pair(person) for person in range(10)], people=2)
    alone = explainer(performed('wave', range(10)), people=2)

    for explanation in both(pair(11)), both(pair(11)[:1]), alone(pair(11)):
        figure = explanation_plot(explanation)
        figure.savefig(tmp_path / 'why.svg')
        assert len(figure.get_axes()) == 2 + len(explanation.differences)


@pytest.mark.parametrize(
    ('words', 'message'),
    [
        (['odd.npy', '--timeline'], 'takes clips of one action'),
        (['empty.npy', '--plot', 'why.png'], 'cannot be drawn: nobody is seen'),
        (['.', '--plot', 'why.png'], 'draws one clip'),
    ],
)
def test_the_command_refuses_what_it_cannot_explain(words, message, folder, refused):
    assert message in refused(*predict(folder, *words))
    assert not (folder / 'why.png').exists()


@pytest.mark.parametrize(
    'damage', [lambda data: data[:-4], lambda data: b'\0\0\x80\x7f' + data[4:]]
)
def test_damaged_templates_are_refused_on_opening(damage, folder):
    model = mmossar.load(folder / 'model')
    model.templates = damage(model.templates)
    model.save(folder / 'damaged')

    with pytest.raises(InputError, match='not a whole mmossar model: its templates'):
        mmossar.load(folder / 'damaged')


def test_a_fitted_model_explains_as_it_predicts_after_saving_pickling_and_exporting(tmp_path):
    model, (clips, labels, _) = fitted_model(), acted([11], [*KNOWN, NEW])
    explanations = model.explain(clips)
    model.save(tmp_path / 'saved')
    mmossar.export(model, tmp_path / 'exported.mmossar')
    mmossar.export(model, tmp_path / 'exported.onnx')

    for explanation, prediction in zip(explanations, model.predict(clips), strict=True):
        assert vars(prediction).items() < vars(explanation).items()
    assert [bool(each.differences) for each in explanations] == [label == NEW for label in labels]
    for name in 'saved', 'exported.mmossar':
        assert mmossar.load(tmp_path / name).explain(clips) == explanations
    assert pickle.loads(pickle.dumps(model)).explain(clips) == explanations
    with zipfile.ZipFile(tmp_path / 'saved') as archive:
        assert archive.read('templates.f32')[:64] not in (tmp_path / 'exported.onnx').read_bytes()
    for path in tmp_path / 'exported.onnx', FOLDER / 'model-1/actions.mmossar':
        with pytest.raises(InputError, match=r'cannot explain.*ONNX.*version 1'):
            mmossar.load(path).explain(clips)


def test_an_enrolled_class_explains_too():
    model, clip = fitted_model(), performed('salute', [11])[0]
    before = model.templates

    (found,) = model.enroll('salute', performed('salute', range(6))).explain([clip])

    assert model.templates.startswith(before)
    assert (found.nearest, found.differences, found.unexplained) == ('salute', (), None)


@pytest.mark.parametrize(('dims', 'degrees', 'least'), [(3, 90, 0.85), (2, 90, 0.85), (3, 45, 0.7)])
def test_changed_limbs_of_new_people_in_utd_mhad(dims, degrees, least, shared):
    with (shared / 'data/utd_mhad/utd_mhad.pkl').open('rb') as file:
        clips = pickle.load(file)['annotations']
    layout, view = replace(Layout.of('utd20'), dims=dims), in_pixels if dims == 2 else np.asarray
    rng, found, quiet = np.random.default_rng(0), [], []
    for label in range(27):
        old, new = (
            [view(c['keypoint']) for c in clips if (c['label'], c['subject'] % 2) == (label, odd)]
            for odd in (1, 0)
        )
        explained = explainer(old, layout)
        quiet += [not explained(clip).differences for clip in new]
        found += [hits(explained, c, layout, LIMBS[i % 4], degrees, rng) for i, c in enumerate(new)]

    right_limb, right_stretch = np.mean(found, 0)
    print(f'{len(found)} clips: {right_limb=:.1%}, {right_stretch=:.1%}, {np.mean(quiet)=:.1%}')
    assert right_stretch > least and np.mean(quiet) > 0.75
