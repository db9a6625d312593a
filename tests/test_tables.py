import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from posefiles import keypoints, table, write_text

from mmossar.cli import main
from mmossar.formats import read_frames, read_inputs, read_labelled
from mmossar.formats.readers import csv
from mmossar.formats.reading import read_clips
from mmossar.formats.sources import walk
from mmossar.formats.tables import poses as stored
from mmossar.poses.recording import PIECE
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError

pd = pytest.importorskip('pandas')

MEDIAPIPE = keypoints('mediapipe33')
JOINTS = Layout.of('coco17').joints
TITLES = [f'{joint}_{axis}' for joint in JOINTS for axis in 'xy']
T = 24  # frames of a take


def take(seed=0, joints=17, dims=2, frames=T):
    """Smooth motion in pixels, from a place and a posture of its own, [T, V, C]."""
    rng = np.random.default_rng(seed)
    body = np.random.default_rng(0).uniform(-80, 80, (joints, dims)) + rng.normal(400, 12, dims)
    phase = np.sin(np.arange(frames) / 9)[:, None, None]
    noise = rng.normal(0, 0.2, (frames, joints, dims))
    return (body + phase * rng.normal(0, 20, (joints, dims)) + noise).round(2)


A, B, C, D = TAKES = [take(seed) for seed in range(4)]
OTHER = B + np.array([300, 0])  # somebody beside A
COUNT = np.arange(T)


def frame(poses=A, titles=TITLES, **columns):
    values = pd.DataFrame(poses.reshape(len(poses), -1), columns=titles)
    return pd.concat([pd.DataFrame(columns, index=values.index), values], axis=1)


def joined(takes=TAKES, **columns):
    """One table of several takes. A column is a list with a value, or T of them, for each."""
    parts = [
        frame(poses, **{k: v[at] for k, v in columns.items()}) for at, poses in enumerate(takes)
    ]
    return pd.concat(parts, ignore_index=True)


def in_turn(*tables):
    return pd.concat(tables).sort_index(kind='stable').reset_index(drop=True)


def shuffled(data):
    return data.sample(frac=1, random_state=0)


@pytest.fixture
def save(tmp_path):
    def write(data, name='a.csv', **options):
        text = data if isinstance(data, str) else data.to_csv(**{'index': False} | options)
        return write_text(tmp_path / name, text)

    return write


def read(path, layout='coco17', **columns):
    return list(read_inputs(path, layout, columns=columns))


def only(path, layout='coco17', **columns):
    (clip,) = read(path, layout, **columns)
    return clip


def recordings(path, layout=None):
    return list(csv.CSV(layout and Layout.of(layout)).read(*walk(path)))


def assert_takes(clips, takes):
    assert [clip.poses.shape[:2] for clip in clips] == [(1, len(poses)) for poses in takes]
    for clip, poses in zip(clips, takes):
        assert_array_equal(clip.poses[0], np.float32(poses))


def assert_people(clip, *people):
    found = sorted(clip.poses, key=lambda poses: poses[..., 0].max())
    assert_array_equal(found, np.float32(people))


# Text and numbers

NUMBERED = [f'{axis}{joint}' for joint in range(1, 34) for axis in 'xyzv']
NAMED = [
    f'{j.upper()} {a}' for j in Layout.of('mediapipe33').joints for a in ('X', 'Y', 'Z', 'Vis')
]
ROWS = MEDIAPIPE.reshape(12, -1).tolist()
CLEAN = table([NUMBERED, *ROWS])
LONG = [[t, v, *MEDIAPIPE[0, t, v].tolist()] for t in range(12) for v in range(33)]
SAVED = dict(
    windows='\ufeff' + CLEAN.replace('\n', '\r\n\r\n'),
    european=CLEAN.replace(',', ';').replace('.', ','),
    tabs=CLEAN.replace(',', '\t').upper(),
    titled='Poses of Ann\n\n' + CLEAN + ',,,\nExported on Monday\n',
    indexed=table([['', *NUMBERED], *([at, *row] for at, row in enumerate(ROWS))]),
    timed=table([['time (s)', *NUMBERED], *([at // 5, *row] for at, row in enumerate(ROWS))]),
    summed=table([NUMBERED, ['px'] * 132, *ROWS, ['Total', *ROWS[0][1:]]]),
    named=table([NAMED, *ROWS]),
    backwards=table(row[::-1] for row in [NAMED, *ROWS]),
    bare=table(ROWS),
    spaces=table(ROWS).replace(',', ' '),
    counted=table([at, *row] for at, row in enumerate(ROWS)),
    pandas=table([['', *range(132)], *([at, *row] for at, row in enumerate(ROWS))]),
    images=table([f'{at}.jpg', *['up'] * (at > 8), *row] for at, row in enumerate(ROWS)),
    long=table([['frame', 'landmark', 'x', 'y', 'z', 'visibility'], *LONG]),
)


@pytest.mark.parametrize('form', SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / 'CLIP.CSV').write_bytes(SAVED[form].encode())

    assert_array_equal(only(tmp_path, 'mediapipe33').poses, MEDIAPIPE[..., :3])


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        (CLEAN.replace(str(ROWS[2][1]), 'oops'), "line 4, column 2 has 'oops'"),
        (CLEAN.replace('.', ','), 'line 2 has 264 cells, not 132'),
        (table(row[:50] for row in ROWS), 'a frame has 50 numbers'),
        (table(ROWS).replace(str(ROWS[2][0]), '#REF!'), "line 3, column 1 has '#REF!'"),
        (CLEAN + 'Zoë', 'line 14 is not UTF-8'),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / 'clip.csv').write_bytes(text.encode('cp1252'))

    with pytest.raises(InputError, match=f'clip.csv: {cause}'):
        only(tmp_path, 'mediapipe33')


def test_a_row_of_blanks_is_an_empty_frame(tmp_path):
    path = write_text(tmp_path / 'clip.csv', table([NUMBERED, ROWS[0], [''] * 132, ROWS[1]]))

    assert [frame.any() for frame in read_frames(path, 'mediapipe33')] == [True, False, True]


@pytest.mark.parametrize(
    ('title', 'cells', 'lengths'),
    [
        ('note', 'a' * 12, [8, 4]),
        ('Video ID', 'ababababcccc', [4, 4, 4]),
        ('frame', '012012340123', [3, 5, 4]),
    ],
)
def test_a_table_is_cut_into_clips_by_class_clip_or_restarting_frames(
    tmp_path, title, cells, lengths
):
    rows = [[10 if at < 8 else 2, cells[at], *row] for at, row in enumerate(ROWS)]

    clips, _ = read_labelled(
        write_text(tmp_path / 'a.csv', table([['class', title, *NUMBERED], *rows]))
    )

    assert [clip.poses.shape[:2] for clip in clips] == [(1, length) for length in lengths]
    assert (clips[0].label, clips[-1].label) == (10, 2)


def test_named_columns_make_a_layout_of_their_own(tmp_path):
    titles = [
        f'{joint}_{axis}' for joint in ('LWrist', 'LShoulder', 'Neck', 'racket') for axis in 'xy'
    ]
    path = write_text(tmp_path / 'a.csv', table([['label', *titles], ['hit', *range(1, 9)]]))

    _, layout = read_labelled(path)

    assert (layout.joints, layout.parents) == (
        ('left_wrist', 'left_shoulder', 'neck', 'racket'),
        (1, 2, 2, 2),
    )


@pytest.mark.parametrize(
    'options',
    [
        dict(index=True),
        dict(sep=';', decimal=','),
        dict(decimal=','),
        dict(sep='\t', decimal=',', quoting=1),
        dict(sep='|', na_rep='NA'),
        dict(sep=' ', na_rep='nan'),
        dict(float_format='%.6e', lineterminator='\r\n'),
    ],
    ids=str,
)
@pytest.mark.parametrize('batch', [csv.BATCH, 700])
def test_pandas_tables_read_alike_in_batches_of_any_size(save, monkeypatch, options, batch):
    monkeypatch.setattr(csv, 'BATCH', batch)
    poses = A.copy()
    poses[3, :2] = poses[5, -1] = np.nan
    data = frame(poses, label='wave, 1.5 s', note='two\nlines', frame=COUNT)

    clip = only(save(data, **options))

    assert_takes([clip], [np.nan_to_num(poses)])
    assert clip.label == 'wave, 1.5 s'


@pytest.mark.parametrize('decimals', [0, 1, 3])
@pytest.mark.parametrize(
    ('sep', 'marks'), [(',', ',.'), (';', '.,'), (';', "'."), ('\t', '\xa0,'), ('\t', ',.')]
)
def test_thousands_are_told_from_decimals(save, sep, marks, decimals):
    poses = (A * [1, 7.001]).round(decimals)
    spelled = str.maketrans(',.', marks)
    data = frame(poses, frame=COUNT + 990).map(lambda v: f'{v:,.{decimals}f}'.translate(spelled))

    clip = only(save(data, sep=sep))

    assert_takes([clip], [poses])
    assert np.flatnonzero(clip.present).tolist() == [*COUNT + 990]


def test_thousands_that_first_appear_late_are_thousands(save, monkeypatch):
    monkeypatch.setattr(csv, 'BATCH', 1000)
    poses = (A + 30 * COUNT[:, None, None]).round()

    path = save(frame(poses).map(lambda value: f'{value:,.0f}'.replace(',', '.')), sep=';')

    assert_takes(read(path), [poses])


def test_a_fault_in_a_later_batch_is_named_by_its_line(save, monkeypatch):
    monkeypatch.setattr(csv, 'BATCH', 1000)
    path = save('Poses\n\n' + frame(note='ok').to_csv(index=False))
    text = path.read_bytes()
    last = text.splitlines()[-2]

    for fault, cause in [(b'ok,?', 'line 26, column 2'), (b'\xe9,', 'line 26 is not UTF-8')]:
        path.write_bytes(text.replace(last, last.replace(b'ok,', fault)))
        with pytest.raises(InputError, match=cause):
            read(path)


def test_map_coordinates_keep_their_digits(save):
    (recording,) = recordings(save(frame(A / 100 + 5e6)))

    assert_array_equal(recording.keypoints[0], A / 100 + 5e6)


# Titles


def retitled(spell):
    return frame(titles=[spell(*title.rsplit('_', 1)) for title in TITLES])


def short(joint):
    return joint.title().replace('Left_', 'L').replace('Right_', 'R')


TITLED = dict(
    slips=retitled(lambda j, a: f'{short(j).capitalize() if a == "x" else short(j)}_{a}'),
    upper=retitled(lambda j, a: f'{short(j)}_{a}'.upper()),
    glued=retitled(lambda j, a: j.replace('_', '') + a),
    units=retitled(lambda j, a: f'{j}.{a} [px]'),
    qualified=retitled(lambda j, a: f'{j}_{a}_px'),
    tuples=retitled(lambda j, a: str((j, a))),
    by_axis=frame()[TITLES[::2] + TITLES[1::2]],
    numbered_by_axis=retitled(lambda j, a: f'{a}{JOINTS.index(j)}').sort_index(axis=1),
    axes_alone=frame(titles=['x', 'y'] * 17),
    reread=pd.read_csv(io.StringIO(frame(titles=['x', 'y'] * 17).to_csv(index=False))),
    features=frame(titles=[f'f{at}' for at in range(34)], frame=COUNT, score=0.5),
    measured=frame(knee_angle=np.sin(COUNT) * 40, score=COUNT % 5 / 5, lean=COUNT * 0.5),
)


@pytest.mark.parametrize('form', TITLED)
def test_any_spelling_of_the_titles_gives_the_poses(save, form):
    clip = only(save(TITLED[form]))

    assert_takes([clip], [A])
    assert not clip.warnings


def test_a_header_that_numpy_wrote_as_a_comment_places_the_joints(tmp_path):
    values = A.reshape(T, -1)[:, ::-1]
    np.savetxt(tmp_path / 'a.csv', values, delimiter=',', header=','.join(TITLES[::-1]))

    assert_takes(read(tmp_path), [A])


@pytest.mark.parametrize(
    'titles',
    [
        ['bbox_x', 'bbox_y'],
        ['x1', 'y1', 'x2', 'y2'],
        ['racket_x'],
        ['nose_z'],
        ['nose_vel_x', 'nose_vel_y'],
        [f'world_{title}' for title in TITLES],
    ],
    ids=lambda titles: titles[0],
)
@pytest.mark.parametrize('own', [TITLES, [f'kp{at}_{a}' for at in range(17) for a in 'xy']])
def test_coordinate_columns_that_are_not_used_are_named(save, titles, own):
    clip = only(save(frame(titles=own, **dict.fromkeys(titles, COUNT % 7))))

    assert_takes([clip], [A])
    assert titles[0] in clip.warnings[0]


def test_titles_that_name_no_axes_are_read_in_order_with_a_warning(save):
    clip = only(save(retitled(lambda joint, axis: f'{joint} {dict(x="quer", y="hoch")[axis]}')))

    assert_takes([clip], [A])
    assert 'in their order' in clip.warnings[0]


LISTS = dict(
    python=lambda values: str(values.tolist()),
    tuples=lambda values: str(tuple(values) if values.ndim == 1 else [*map(tuple, values)]),
    numpy=str,
)


@pytest.mark.parametrize('form', LISTS)
@pytest.mark.parametrize('whole', [False, True])
@pytest.mark.parametrize('scored', [False, True])
def test_a_cell_may_hold_a_joint_or_a_pose_as_a_list(save, form, whole, scored):
    values = np.concatenate([A, np.ones((T, 17, 1))[..., :scored]], -1)
    cells = dict(keypoints=values) if whole else dict(zip(JOINTS, values.swapaxes(0, 1)))
    data = pd.DataFrame({title: [*map(LISTS[form], own)] for title, own in cells.items()})
    data.iloc[3] = '[]'

    assert_takes(read(save(data.assign(frame=COUNT))), [np.delete(A, 3, 0)])
    data.iloc[3] = '[1, 2, 3, 4, 5]'
    with pytest.raises(InputError, match='has 5 values'):
        read(save(data, 'b.csv'))


@pytest.mark.parametrize(
    ('title', 'seen', 'unseen'),
    [('visible', True, False), ('TrackingState', 'Tracked', 'NotTracked')],
)
def test_words_may_stand_for_a_confidence_or_a_missing_value(save, title, seen, unseen):
    data = frame(**{f'{joint}_{title}': seen for joint in JOINTS}).astype(object)
    data.loc[5:9, f'nose_{title}'], data.loc[0, 'left_eye_x'] = unseen, '?'
    poses = A.copy()
    poses[5:10, 0] = poses[0, 1] = 0

    assert_takes(read(save(data)), [poses])


@pytest.mark.parametrize('spell', ['{a}{n}_{side}', '{side[0]}{a}{n}'])
def test_hands_are_placed_by_their_sides_wherever_the_titles_have_them(save, spell):
    hands = take(joints=42)
    titles = [
        spell.format(a=a, n=n, side=s) for s in ('left', 'right') for n in range(21) for a in 'xy'
    ]

    assert_takes(read(save(frame(hands, titles).iloc[:, ::-1]), 'hands42_2d'), [hands])


def test_names_may_follow_their_numbers(save):
    titles = [f'{at // 2}_{title}' for at, title in enumerate(TITLES)]

    assert_takes(read(save(frame(A, titles).iloc[:, ::-1])), [A])


def test_an_empty_depth_leaves_two_coordinates(save):
    depths = {f'{joint}_z': np.nan for joint in JOINTS}

    clips, layout = read_labelled(save(frame(label='a', **depths)))

    assert_takes(clips, [A])
    assert layout.name == 'coco17'


def test_a_confidence_that_is_never_reported_hides_nothing(save):
    scores = {f'{joint}_visibility': 0.0 for joint in JOINTS}
    partly = scores | dict(nose_visibility=0.9, left_eye_visibility=0.9, left_ear_visibility=0.9)

    assert_takes(read(save(frame(**scores))), [A])
    assert only(save(frame(**partly))).poses.any((0, 1, 3)).sum() == 3


@pytest.mark.parametrize(
    'spell', ['p{0}_{1}', 'person_{0}_{1}', '{1}', 'Player{0} {1}', '{2}.{1}', '{1}_{0}']
)
def test_people_side_by_side_are_tracks(save, spell):
    titles = [spell.format(at, t, name) for at, name in enumerate(['ann', 'bob']) for t in TITLES]

    assert_people(only(save(frame(np.hstack([A, OTHER]), titles))), A, OTHER)


# Tables without titles


@pytest.mark.parametrize(
    'before',
    [
        dict(n=COUNT + 100, t=COUNT / 30),
        dict(t=COUNT / 30, person=0),
        dict(t=[f'12:00:{at / 30:06.3f}' for at in COUNT]),
    ],
    ids=list,
)
def test_numbers_before_an_untitled_pose_are_no_coordinates(save, before):
    clip = only(save(frame(**before), header=False))

    assert_takes([clip], [A])
    assert clip.label is None


@pytest.mark.parametrize('header', [False, True])
def test_untitled_rows_of_nobody_may_come_first_and_a_delimiter_last(save, header):
    poses = np.where(COUNT[:, None, None] < 3, np.nan, A)
    text = frame(poses, range(34)).to_csv(header=header, lineterminator='\n').replace('\n', ',\n')

    assert_array_equal(only(save(text)).present, COUNT >= 3)


def test_untitled_columns_may_hold_every_x_and_then_every_y(save):
    assert_takes(read(save(frame((A * [3, 1]).swapaxes(1, 2)), header=False)), [A * [3, 1]])


def postures(count=20, joints=21, noise=0.02):
    """Two classes of a hand, each photo's about its own wrist."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (2, 1, joints, 2)) + rng.normal(0, noise, (2, count, joints, 2))
    points = points.reshape(-1, joints, 2).round(4)
    return points - points[:, :1], np.repeat([0, 1], count)


@pytest.mark.parametrize('last', [False, True])
@pytest.mark.parametrize('mixed', [False, True])
def test_a_class_number_and_21_points_are_photos_of_a_hand(save, last, mixed):
    points, labels = postures()
    order = np.random.default_rng(0).permutation(40) if mixed else np.arange(40)
    rows = np.insert(points.reshape(40, -1), 42 * last, labels, 1)[order]

    clips, layout = read_labelled(save(table(rows.tolist())))

    assert layout.name == 'hand21_2d'
    assert [clip.label for clip in clips] == labels[order].tolist()
    assert_takes(clips, points[order, None])


def test_classed_hands_about_their_wrists_are_postures_even_from_a_video(save):
    hands = take(0, 21)
    centred = (hands - hands[:, :1]).round(2)
    paths = [
        save(frame(poses, range(42), label=COUNT // 12), f'{at}.csv', header=False)
        for at, poses in enumerate([centred, hands])
    ]

    assert_takes(read(paths, 'hand21_2d'), [*centred[:, None], hands[:12], hands[12:]])


def test_two_untitled_columns_that_may_be_the_label_are_settled_by_number(save):
    path = save(joined(who=[1, 1, 2, 2], what=[7, 8, 7, 8]), header=False)

    with pytest.raises(InputError, match=r'column 1 or column 2.*--columns label=1,group=2'):
        read(path)
    clips = read(path, label=2, group='1')
    assert [(clip.subject, clip.label) for clip in clips] == [(1, 7), (1, 8), (2, 7), (2, 8)]


# Frames and times


def clock(spell):
    return (pd.Timestamp('2024-05-01 23:59:59.5') + pd.to_timedelta(COUNT * 40, 'ms')).map(spell)


@pytest.mark.parametrize(
    'columns',
    [
        dict(time=COUNT / 25),
        dict(timestamp=COUNT * 40),
        dict(timestamp=1.7e9 + COUNT / 25),
        dict(timestamp=1_700_000_000_000_000 + COUNT * 40_000),
        {'Time (ms)': COUNT * 40, 'frame': COUNT},
        dict(Zeit=[f'00:01:{at / 25:06.3f}' for at in COUNT]),
        dict(when=clock(lambda moment: moment.isoformat() + '+02:00')),
        dict(time=pd.to_timedelta(COUNT * 40, 'ms')),
        dict(fps=25.0),
    ],
    ids=lambda columns: str(next(iter(columns.items())))[:40],
)
def test_times_give_the_frame_rate(save, columns):
    clip = only(save(frame(**columns)))

    assert_takes([clip], [A])
    assert clip.present.all()
    assert clip.fps == pytest.approx(25, 1e-4)


@pytest.mark.parametrize('times', [COUNT, COUNT // 10, COUNT * 0])
def test_times_that_are_counts_or_whole_seconds_give_no_frame_rate(save, times):
    clip = only(save(frame(time=times)))

    assert_takes([clip], [A])
    assert clip.fps is None


NUMBERED_FRAMES = frame(frame=COUNT)
ONE_TAKE = dict(
    text_sorted=frame(frame=[f'frame_{at}.jpg' for at in COUNT]).sort_values('frame'),
    images_sorted=frame(file=[f'v/{at}_1080p.png' for at in COUNT]).sort_values('file'),
    row_twice=NUMBERED_FRAMES.iloc[[*range(10), *range(9, T)]],
    row_again_at_the_end=NUMBERED_FRAMES.iloc[[*COUNT, 5]],
    overlapping_parts=NUMBERED_FRAMES.iloc[[*range(15), *range(10, T)]],
    swapped_rows=frame(time=COUNT / 30).iloc[[0, 1, 3, 2, *range(4, T)]],
    shuffled=shuffled(NUMBERED_FRAMES),
    shuffled_times=shuffled(frame(time=COUNT / 30)),
    shuffled_index=shuffled(frame(n=COUNT)),
    backwards=NUMBERED_FRAMES[::-1],
    counter=frame(sequence=COUNT + 1),
    sample_and_frame=frame(sample=COUNT, frame=COUNT),
    constant_frame=frame(frame=0),
    frame_detected_twice=pd.concat([NUMBERED_FRAMES, frame(A[5:6] + 0.1, frame=5)]).sort_values(
        'frame', kind='stable'
    ),
    timecode=frame(timecode=[f'00:00:{at // 10:02}:{at % 10:02}' for at in COUNT]),
    midnight=frame(
        time=[
            f'{"23:59:59" if at < 10 else "00:00:0" + str(at // 10 - 1)}.{at % 10}' for at in COUNT
        ]
    ),
    hour=frame(
        time=[
            f'{59 + (590 + at) // 600 - 60 * (at >= 10):02}:{(590 + at) % 600 / 10:04.1f}'
            for at in COUNT
        ]
    ),
    latency=frame(time=np.random.default_rng(0).normal(0.03, 0.002, T)),
    latency_and_frames=frame(frame=COUNT, time_ms=np.random.default_rng(0).normal(30, 2, T)),
    shuffled_unknown_times=shuffled(frame(Zeit=COUNT / 30)),
    merged_tables=frame(label_x='a', label_y='a'),
    numbers_sorted_as_text=frame(titles=[*map(str, range(34))]).sort_index(axis=1),
    state=frame(phase=np.where(COUNT // 6 % 2, 'up', 'down')),
    repetitions=frame(frame=COUNT, reps=COUNT // 8),
    remark=frame(remark=[''] * 20 + ['check'] * 4),
)


@pytest.mark.parametrize('form', ONE_TAKE)
def test_one_take_is_one_clip_in_the_order_of_its_frames(save, form):
    clip = only(save(ONE_TAKE[form]))

    assert_takes([clip], [A])
    assert clip.present.all()


def test_frames_keep_their_numbers_and_the_image_its_size(save):
    data = frame(frame=5 * COUNT + 10, time=COUNT / 6, image_width=640, image_height=480)

    (recording,) = recordings(save(data))

    assert_array_equal(recording.frames, 5 * COUNT + 10)
    assert_allclose(recording.times, COUNT / 6)
    assert (recording.fps, recording.image_size) == (pytest.approx(30), (640, 480))


def test_a_time_that_is_blank_is_filled_in_and_one_that_is_text_is_refused(save):
    times = list(COUNT[1:] / 25)

    assert only(save(frame(frame=COUNT, time=['', *times]))).fps == pytest.approx(25)
    with pytest.raises(InputError, match="time has '#DIV/0!' among its numbers"):
        read(save(frame(frame=COUNT, time=['#DIV/0!', *times])))


def test_a_gap_in_time_is_empty_frames(save):
    clip = only(save(frame(time=(COUNT + 10 * (COUNT > 11)) / 30)))

    assert np.flatnonzero(~clip.present).tolist() == [*range(12, 22)]
    assert clip.fps == pytest.approx(30)


@pytest.mark.parametrize(('cell', 'cause'), [('', 'pose 6 has no number'), ('Sum', "has 'Sum'")])
def test_a_frame_that_has_no_number_is_refused(save, cell, cause):
    path = save(frame(frame=[cell if at == 5 else at for at in COUNT]))

    with pytest.raises(InputError, match=f'{cause}.*ignore=frame'):
        read(path)
    assert_takes(read(path, ignore='frame'), [A])


# Takes

RESTARTS, RUNS_ON = [COUNT] * 4, [COUNT + T * at for at in range(4)]
JITTERED = [COUNT / 30 + np.random.default_rng(at).uniform(0, 0.01, T) for at in range(4)]
FOUR_TAKES = dict(
    filename=joined(filename=['a.mp4', 'b.mp4', 'c.mp4', 'd.mp4']),
    session=joined(session='abcd', frame=RUNS_ON),
    unknown_title=joined(Aufnahme='abcd'),
    unknown_numbers=joined(nr=[1, 2, 1, 2], frame=RUNS_ON),
    times_restart=joined(time=JITTERED),
    times_restart_while_frames_run_on=joined(frame=RUNS_ON, time=JITTERED),
    pauses=joined(label='aaaa', timestamp=[1.7e9 + 9 * at + COUNT / 30 for at in range(4)]),
    dates=joined(recorded=[f'2024-05-01 10:0{at}:00' for at in range(4)]),
    sorted_by_label=joined(label='abab', frame=RUNS_ON).sort_values('label', kind='stable'),
    lengths=joined(frames=[T, T + 1, T, T + 1], n=RESTARTS),
    index_restarts=joined(n=RESTARTS),
    samples_restart=joined(sample=RESTARTS),
    cropped=joined(frame=[COUNT + start for start in (100, 20, 30, 25)]),
    take_of_each_subject=joined(subject='aabb', take=[1, 2, 1, 2]),
    take_of_unnamed_subjects=joined(take=[1, 2, 1, 2]),
    two_unknown_titles=joined(wer='aabb', Versuch=[1, 2, 1, 2]),
    subjects_as_person=joined(person=['ann', 'bob', 'cy', 'di'], frame=RESTARTS),
    image_folders=joined(image=[[f'{v}/{at}.jpg' for at in COUNT] for v in 'abcd']),
    merged_cells=joined(clip=[[name] + [''] * (T - 1) for name in 'abcd']),
    sorted_by_frame=joined(clip=range(4), frame=RESTARTS).sort_values('frame', kind='stable'),
    text_sorted=pd.concat(
        [frame(poses, frame=COUNT.astype(str)).sort_values('frame') for poses in TAKES]
    ),
    label_of_each_frame=joined(video='aaaa', frame=RUNS_ON, label=['rest', 'wave', 'rest', 'clap']),
)


@pytest.mark.parametrize('form', FOUR_TAKES)
def test_takes_are_told_apart(save, form):
    assert_takes(read(save(FOUR_TAKES[form])), TAKES)


@pytest.mark.parametrize('spell', ['frame{0}_{1}', 't{0}_{1}', '{1}_f{0}'])
def test_a_row_may_hold_all_the_frames_of_a_clip(save, spell):
    titles = [spell.format(at, title) for at in COUNT for title in TITLES]

    clips = read(save(frame(np.array(TAKES), titles, label=[*'aabb']).sort_index(axis=1)))

    assert_takes(clips, TAKES)
    assert [clip.label for clip in clips] == [*'aabb']


@pytest.mark.parametrize(
    'columns',
    [
        dict(subject='aabb', trial=[1, 2, 1, 2], frame=RESTARTS),
        dict(video='aaaa', label='abcd', frame=RESTARTS),
        dict(label='abab', frame=RUNS_ON),
    ],
    ids=list,
)
def test_shuffled_rows_of_several_takes_are_sorted(save, columns):
    clips = read(save(shuffled(joined(**columns)), index=True))

    assert sorted(clip.poses.tolist() for clip in clips) == sorted(
        np.float32(TAKES)[:, None].tolist()
    )


def test_a_multiindex_of_rows_names_takes_and_frames(save):
    data = pd.concat({name: frame(poses) for name, poses in zip('abcd', TAKES)})

    assert_takes(read(save(data, index=True)), TAKES)


def test_merged_cells_of_any_title_name_takes(save):
    assert_takes(read(save(joined(Aufnahme=[[name] + [''] * (T - 1) for name in 'abcd']))), TAKES)


@pytest.mark.parametrize('batch', [2**20, 700])
def test_a_repeated_header_starts_a_take_where_the_pose_jumps(save, monkeypatch, batch):
    monkeypatch.setattr(csv, 'BATCH', batch)
    for parts, takes in (TAKES, TAKES), (np.split(A, 2), [A]):
        text = ''.join(frame(poses).to_csv(index=False) for poses in parts)

        assert_takes(read(save(text, f'{len(takes)}.csv')), takes)


def test_closing_statistics_are_no_frames(save):
    assert_takes(read(save(pd.concat([frame(), frame().describe()]), index=True)), [A])


def test_a_slip_in_one_title_costs_no_other_joint_its_depth(save):
    poses = take(joints=20, dims=3)
    titles = [f'{joint}_{axis}' for joint in Layout.of('kinect20').joints for axis in 'xyz']

    clip = only(save(frame(poses, [*titles[:-1], 'fot_z'])), 'kinect20')

    assert_array_equal(clip.poses[0, :, :-1], np.float32(poses[:, :-1]))
    assert 'fot_z' in clip.warnings[0]


def test_a_take_that_is_there_twice_is_two_clips(save):
    assert_takes(read(save(joined([A, A], frame=RESTARTS))), [A, A])


def test_a_recording_with_a_label_for_each_frame_keeps_its_timeline(save):
    path = save(FOUR_TAKES['label_of_each_frame'])

    assert_array_equal(list(read_frames(path, 'coco17')), np.float32(TAKES).reshape(-1, 1, 17, 2))


def test_the_notes_say_what_was_decided_and_are_alike_for_like_files(save):
    columns = dict(session='abcd', n=RESTARTS, action='aabb', subject='abab', mood='aaaa')

    clips = read([save(joined(**columns)), save(joined(TAKES[::-1], **columns), 'b.csv')])

    assert [(clip.label, clip.subject) for clip in clips[:3]] == [
        ('a', 'a'),
        ('a', 'b'),
        ('b', 'a'),
    ]
    assert {clip.notes for clip in clips} == {
        (
            'Table columns: frames from n; labels from action; groups from subject; '
            'clips from session.',
            'Unused columns: mood.',
        )
    }


# Two readings


def test_a_column_that_changes_in_smooth_motion_is_settled_by_the_user(save):
    path = save(frame(part=COUNT // 12))

    with pytest.raises(InputError, match='--columns clip=part or --columns ignore=part'):
        read(path)
    assert_takes(read(path, clip='Part'), [A[:12], A[12:]])
    assert_takes(read(path, ignore=['pa*']), [A])


@pytest.mark.parametrize('values', [COUNT // 12, COUNT // 6 % 2])
def test_a_column_in_runs_that_starts_no_clip_is_named(save, values):
    clip = only(save(frame(frame=COUNT, part=values)))

    assert_takes([clip], [A])
    assert '--columns clip=part' in clip.warnings[0]


def test_a_small_shift_of_the_body_starts_a_take_though_an_arm_swings(save):
    poses = A.copy()
    poses[:, :2, 0] += 40 * (COUNT[:, None] % 2)
    poses[12:] += 4

    assert_takes(read(save(frame(poses, frame=COUNT, part=COUNT // 12))), np.split(poses, 2))


def test_a_flag_on_a_glitch_starts_no_take_unasked(save):
    flag = COUNT // 8 == 1
    path = save(frame(A + 50 * flag[:, None, None], frame=COUNT, flag=flag))

    with pytest.raises(InputError, match='--columns ignore=flag'):
        read(path)


def test_a_count_that_falls_is_settled_by_the_user(save):
    path = save(frame(n=COUNT)[::-1])

    with pytest.raises(InputError, match='n counts down'):
        read(path)
    assert_takes(read(path, frame='n'), [A])
    assert_takes(read(path, frame='row'), [A[::-1]])


@pytest.mark.parametrize(('title', 'role'), [('id', 'clip'), ('subject', 'group')])
def test_bodies_side_by_side_in_the_same_frames_are_settled_by_the_user(save, title, role):
    data = joined([A, OTHER], frame=RESTARTS, **{title: 'ab'})
    path = save(data.sort_values('frame', kind='stable') if role == 'group' else data)

    with pytest.raises(InputError, match=f'--columns track={title} or --columns {role}={title}'):
        read(path)
    assert_people(only(path, track=title), A, OTHER)
    assert_takes(read(path, **{role: title}), [A, OTHER])


def test_shuffled_rows_that_share_frames_are_settled_by_the_user(save):
    path = save(shuffled(joined([A, OTHER], wer='ab', frame=RESTARTS)))

    with pytest.raises(InputError, match='--columns track=wer or --columns clip=wer'):
        read(path)
    assert len(read(path, clip='wer')) == 2
    assert_people(only(path, track='wer'), A, OTHER)


def test_people_in_runs_of_other_lengths_are_settled_by_the_user(save):
    path = save(joined([A, OTHER[:20]], person='ab', frame=[COUNT, COUNT[:20]]))

    with pytest.raises(InputError, match='--columns track=person or --columns group=person'):
        read(path)
    assert [clip.subject for clip in read(path, group='person')] == ['a', 'b']
    assert only(path, track='person').poses.shape[:2] == (2, T)


def test_the_user_overrules_titles(save):
    path = save(frame(clip=COUNT // 12, frame=COUNT[::-1], label='no', n=COUNT, y='yes'))

    clip = only(path, ignore='clip', frame='n', label='y')

    assert_takes([clip], [A])
    assert clip.label == 'yes'


def test_a_named_column_that_is_lacking_is_an_error_unless_other_files_may_have_it(save):
    path = save(frame())

    with pytest.raises(InputError, match=r'a\.csv: it has no column for --columns clip=part'):
        read(path, clip='part')
    save(frame(part=COUNT // 12), 'b.csv')
    clips = read(path.parent, clip='part')
    assert [len(clip.warnings) for clip in clips] == [1, 0, 0]
    assert len(read([path, path.with_name('b.csv')], clip='part')) == 3
    listed = save('file,label\na.csv,wave\nb.csv,clap\n', 'list.csv')
    assert len(read_labelled(listed, columns=dict(clip='part'))[0]) == 3


# People

PAIRS = dict(
    frames=in_turn(frame(A, frame=COUNT), frame(OTHER, frame=COUNT)),
    times=in_turn(frame(A, time=COUNT / 30), frame(OTHER, time=COUNT / 30)),
    counter=in_turn(frame(A, n=COUNT), frame(OTHER, n=COUNT)),
    ids_alone=in_turn(frame(A, wer=7), frame(OTHER, wer=3)),
    a_time_for_each_row=in_turn(frame(A, person=0), frame(OTHER, person=1)).assign(
        time=np.arange(2 * T) / 60
    ),
    track_by_track=joined([A, OTHER], track_id=[1, 2], frame=RESTARTS),
    person_by_person=joined([A, OTHER], person=[1, 2], frame=RESTARTS),
    shuffled=shuffled(joined([A, OTHER], person=[1, 2], frame=RESTARTS)),
)


@pytest.mark.parametrize('form', PAIRS)
def test_people_in_view_together_are_one_clip(save, form):
    assert_people(only(save(PAIRS[form], index=form != 'times')), A, OTHER)


def test_a_column_that_follows_people_gives_the_tracks(save):
    path = save(in_turn(frame(A, frame=COUNT, wer='ann'), frame(OTHER, frame=COUNT, wer='bob')))

    assert recordings(path)[0].track_ids == ['ann', 'bob']


def test_people_in_turn_with_nothing_to_pair_them_are_refused(save):
    with pytest.raises(InputError, match='several people in turn'):
        read(save(in_turn(frame(A), frame(OTHER))))


# Photos

PHOTOS = np.array([take(seed)[seed % T] for seed in range(40)])
CLASSES = ['sit'] * 20 + ['stand'] * 20


@pytest.mark.parametrize(
    'columns',
    [
        dict(image_name=[f'IMG_{at:04}.jpg' for at in range(40)], label=CLASSES),
        dict(file=[f'{at * 7919 % 97:x}z{at % 3}{at}.png' for at in range(40)], label=CLASSES),
        dict(image=[f'{at}.jpg' for at in range(40)], label=[at // 3 for at in range(40)]),
        dict(timestamp=1.7e9 + 1.3 * np.arange(40), label=CLASSES),
        dict(sample_id=range(40), label=['sit', 'stand'] * 20),
        dict(label=CLASSES, subject=[*'ab'] * 20),
        dict(label=CLASSES, light=[*'aaaaabbbbbcccccddddd'] * 2),
    ],
    ids=list,
)
def test_unrelated_rows_are_clips_of_one_frame(save, columns):
    clips, _ = read_labelled(save(frame(PHOTOS, **columns)))

    assert_takes(clips, PHOTOS[:, None])
    assert [clip.label for clip in clips] == columns['label']


def test_images_that_go_on_from_each_other_or_stand_still_are_a_clip(save):
    still = A[:1] + np.random.default_rng(0).normal(0, 0.2, A.shape).round(2)
    names = [f'{at}.jpg' for at in COUNT]

    assert_takes(read(save(joined([A, still], image=[names] * 2, label='ab'))), [A, still])


@pytest.mark.parametrize(
    'columns', [dict(label='wave'), dict(image=[f'{6 * at}.jpg' for at in range(12)])]
)
def test_a_slow_cameras_few_rows_are_no_photos(save, columns):
    poses = A[0] + np.random.default_rng(0).normal(0, 30, (12, 17, 2))

    assert len(read(save(frame(poses, **columns)))) == 1


def test_unrelated_rows_with_no_name_or_label_are_frames_with_a_warning(save):
    path = save(frame(PHOTOS))

    assert '--columns clip=row' in only(path).warnings[0]
    assert not only(path, frame='row').warnings
    assert_takes(read(path, clip='row'), PHOTOS[:, None])


def test_prepare_prints_the_decisions_and_takes_the_columns(save, tmp_path, capsys):
    path = save(frame(part=COUNT // 12, label='wave'))

    main(['prepare', str(path), '--out', str(tmp_path / 'store'), '--columns', 'clip=part'])

    assert 'labels from label; clips from part' in capsys.readouterr().out


# A row for each joint


def melted(poses=A, names=JOINTS, title='joint', **columns):
    count = poses.shape[1]
    each = {key: np.repeat(np.broadcast_to(v, len(poses)), count) for key, v in columns.items()}
    values = dict(zip('xyz', poses.reshape(-1, poses.shape[-1]).T))
    return pd.DataFrame(each | {title: [*names] * len(poses)} | values)


LONG_FORM = melted(frame=COUNT)
LONG_FORMS = dict(
    named=LONG_FORM,
    no_frames=melted(),
    misspelt=LONG_FORM.assign(joint=['Nose.', 'LEye', *LONG_FORM.joint[2:]]),
    unknown_titles=melted(title='Gelenk', Bild=COUNT),
    id_and_name=LONG_FORM.assign(id=[*range(17)] * T).rename(columns=dict(joint='name')),
    joint_by_joint=LONG_FORM.sort_values('joint', kind='stable'),
    shuffled=shuffled(LONG_FORM),
    row_twice=LONG_FORM.iloc[[*range(40), *range(39, 17 * T)]],
    joint_states=LONG_FORM.assign(state=np.random.default_rng(0).integers(3, size=17 * T)),
)


@pytest.mark.parametrize('form', LONG_FORMS)
@pytest.mark.parametrize('index', [False, True])
def test_rows_of_joints_make_poses(save, form, index):
    assert_takes(read(save(LONG_FORMS[form], index=index)), [A])


def test_rows_of_joints_hold_takes_and_people_and_may_lack_joints(save):
    takes = pd.concat([melted(poses, frame=COUNT) for poses in TAKES])
    people = pd.concat([melted(A, frame=COUNT, track=1), melted(OTHER, frame=COUNT, track=2)])
    numbered = melted(names=range(17), frame=COUNT).query('joint != 3')

    assert_takes(read(save(takes)), TAKES)
    assert_people(only(save(people)), A, OTHER)
    assert_takes(read(save(numbered)), [A * (np.arange(17) != 3)[:, None]])


# Hands and Holistic

PARTS = dict(pose=33, face=468, left_hand=21, right_hand=21)
HOLISTIC = {part: take(at, count, 3) for at, (part, count) in enumerate(PARTS.items())}
HOLISTIC |= {part: (400 + HOLISTIC[part] / 8).round(2) for part in list(PARTS)[1:]}
BODY_AND_HANDS = np.hstack([HOLISTIC[part] for part in PARTS if part != 'face'])


@pytest.mark.parametrize('spell', ['{part}_{at}_{axis}', '{axis}_{part}_{at}', '{part}_{axis}{at}'])
def test_holistic_parts_are_known_by_their_prefixes(save, spell):
    parts = sorted(PARTS)
    titles = [
        spell.format(part=part, at=at, axis=axis)
        for part in parts
        for at in range(PARTS[part])
        for axis in 'xyz'
    ]

    clips, layout = read_labelled(
        save(frame(np.hstack([*map(HOLISTIC.get, parts)]), titles, label=1))
    )

    assert layout.name == 'holistic75'
    assert_takes(clips, [BODY_AND_HANDS])
    assert 'face' in clips[0].warnings[0]


@pytest.mark.parametrize(('parts', 'layout'), [(2, 'mediapipe33'), (4, 'holistic75')])
def test_501_or_543_numbered_landmarks_lose_the_face(save, parts, layout):
    points = np.hstack(list(HOLISTIC.values())[:parts])
    scores = np.broadcast_to(np.arange(points.shape[1])[:, None] < 33, (T, points.shape[1], 1))
    titles = [f'{axis}{at + 1}' for at in range(points.shape[1]) for axis in 'xyzv']

    clips, found = read_labelled(save(frame(np.dstack([points, scores]), titles, label=1)))

    assert found.name == layout
    assert_takes(clips, [BODY_AND_HANDS[:, : len(found.joints)]])


def test_a_layout_that_was_made_of_the_same_titles_keeps_all_its_joints(save):
    names = ['nose', 'rwrist', 'face_0', *(f'left_hand_{at}' for at in range(21))]
    layout = Layout(names[::-1], [0] * 24, dims=2, name='named in the file')
    poses = take(0, 24)

    path = save(frame(poses, [f'{name}_{axis}' for name in names for axis in 'xy']))

    assert_takes(read(path, layout), [poses[:, ::-1]])


def test_untitled_holistic_rows_have_a_visibility_for_the_body_alone(save):
    body = np.dstack([HOLISTIC['pose'], np.full((T, 33), 0.9)])
    rows = np.hstack([part.reshape(T, -1) for part in (body, *list(HOLISTIC.values())[1:])])

    assert_takes(read(save(table(rows.tolist())), 'holistic75'), [BODY_AND_HANDS])


def test_a_column_of_handedness_gives_two_tracks_or_two_hands(save):
    left, right = take(1, 21, 3), take(2, 21, 3) + 300
    titles = [f'{axis}{at}' for at in range(21) for axis in 'xyz']
    tables = (frame(p, titles, frame=COUNT, hand=s) for p, s in [(right, 'Right'), (left, 'Left')])
    path = save(in_turn(*tables))

    assert_people(only(path, 'hand21'), left, right)
    assert_takes(read(path, 'hands42'), [np.hstack([left, right])])


# DeepLabCut and other headers of several rows


def deeplabcut(poses, *levels):
    names = [*['scorer', 'individuals'][: len(levels)], 'bodyparts', 'coords']
    columns = pd.MultiIndex.from_product([['net'], *levels, ['x', 'y', 'likelihood']], names=names)
    values = np.dstack([poses, np.full(poses.shape[:2], 0.9)])
    return pd.DataFrame(values.reshape(len(poses), -1), columns=columns)


@pytest.mark.parametrize('options', [{}, dict(sep=';', decimal=',')], ids=str)
def test_deeplabcut_names_place_the_joints(save, options):
    data = deeplabcut(A[:, ::-1], JOINTS[::-1])
    data.loc[3, ('net', 'nose', 'likelihood')] = 0.01
    expected = A.copy()
    expected[3, 0] = 0

    assert_takes(read(save(data, index=True, **options)), [expected])


def test_deeplabcut_individuals_are_tracks_and_own_names_a_layout(save):
    parts = ['bodypart1', 'bodypart2', 'box', 'paw c']
    mice = deeplabcut(np.hstack([A[:, :4], OTHER[:, :4]]), ['m1', 'm2'], parts)
    data = pd.concat([mice, deeplabcut(C[:, :1], ['single'], ['corner'])], axis=1)

    (recording,) = recordings(save(data, index=True))

    assert recording.layout.joints == ('bodypart1', 'bodypart2', 'box', 'paw_c')
    assert recording.track_ids == ['m1', 'm2']
    assert_array_equal(recording.keypoints, [A[:, :4], OTHER[:, :4]])
    assert 'corner' in recording.warnings[0]


def test_deeplabcut_parts_of_one_animal_are_not_people(save):
    (recording,) = recordings(save(deeplabcut(A[:, :3], ['snout', 'paw a', 'tail']), index=True))

    assert recording.layout.joints == ('snout', 'paw_a', 'tail')
    assert_array_equal(recording.keypoints, [A[:, :3]])


def test_a_pivot_table_and_merged_cells_name_the_joints(save):
    pivoted = pd.concat([melted(p, clip=at, frame=COUNT) for at, p in enumerate(TAKES)]).pivot(
        index=['clip', 'frame'], columns='joint'
    )
    names = [cell for joint in JOINTS[::-1] for cell in (joint, '')]
    merged = table([['', *names], ['Frame', *'XY' * 17]])
    merged += frame(A[:, ::-1], frame=COUNT).to_csv(index=False, header=False)

    assert_takes(read(save(pivoted, index=True)), TAKES)
    assert_takes(read(save(merged)), [A])


# Parquet


@pytest.mark.parametrize(
    ('data', 'takes'),
    [
        (shuffled(frame()), [A]),
        (frame(time=clock(lambda moment: moment)), [A]),
        (frame().astype(str), [A]),
        (frame(titles=[*map(str, range(34))], label='wave'), [A]),
        (deeplabcut(A[:, ::-1], JOINTS[::-1]), [A]),
        (joined(session='abcd').astype(dict(session='category')), TAKES),
        (joined(wer='abcd', n=RESTARTS).set_index(['wer', 'n']), TAKES),
    ],
)
def test_parquet_gets_the_same_decisions(tmp_path, data, takes):
    data.to_parquet(tmp_path / 'a.parquet', row_group_size=10)

    assert_takes(read(tmp_path), takes)


def test_the_long_form_of_the_sign_language_sets_gives_body_and_hands(tmp_path):
    parts = [
        melted(HOLISTIC[part], range(PARTS[part]), 'landmark_index', frame=COUNT + 20, type=part)
        for part in sorted(PARTS)
    ]
    data = pd.concat(parts).sort_values('frame', kind='stable').reset_index(drop=True)
    data.insert(1, 'row_id', [f'{f}-{t}-{at}' for f, t, at in data.iloc[:, :3].to_numpy()])
    data.loc[data.type == 'left_hand', ['x', 'y', 'z']] = np.nan
    data.to_parquet(tmp_path / 'a.parquet')
    expected = BODY_AND_HANDS.copy()
    expected[:, 33:54] = 0

    assert_takes(read(tmp_path, 'holistic75'), [expected])


# Size


@pytest.mark.parametrize('suffix', ['csv', 'parquet'])
def test_a_long_recording_is_read_in_memory_that_does_not_hold_it(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(csv, 'BATCH', 2**17)
    monkeypatch.setattr(stored, 'IN_MEMORY', 2**17)
    peaks = []
    for pieces in (3, 3, 15):
        poses = take(0, 33, 3, pieces * PIECE)
        data = frame(poses, [t for t in NUMBERED if t[0] != 'v'], frame=range(len(poses)))
        getattr(data, f'to_{suffix}')(path := tmp_path / f'{pieces}.{suffix}', index=False)
        tracemalloc.start()
        for count, last in enumerate(read_frames(path, 'mediapipe33'), 1):  # noqa: B007
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert count == len(poses)
    assert_array_equal(last[0], np.float32(poses[-1]))
    assert peaks[2] - peaks[1] < poses.nbytes / 8


CELLS = st.sampled_from(
    ['', '0', '1', '2', '7', '0.5', '-3', '1e30', 'a', 'b.jpg', '3.jpg', '0:01']
)
HEADS = st.sampled_from(['frame', 'time', 'clip', 'person', 'label', 'image', 'joint', 'n', ''])


@pytest.mark.filterwarnings('error')
@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=[*HealthCheck])
@given(data=st.data(), titles=st.lists(HEADS, max_size=3), rows=st.integers(1, T))
def test_whatever_the_other_columns_hold_no_pose_is_lost(save, data, titles, rows):
    cells = [data.draw(st.lists(CELLS, min_size=rows, max_size=rows)) for _ in titles]
    path = save(table([[*titles, *TITLES], *zip(*cells, *A[:rows].reshape(rows, -1).T)]))

    try:
        found = [piece.keypoints.reshape(-1, 34) for piece in recordings(path)]
    except InputError:
        return
    poses = np.concatenate(found)
    assert sorted(poses[~np.isnan(poses[:, 0])].tolist()) == sorted(
        A[:rows].reshape(rows, -1).tolist()
    )


# Real files


def test_real_mediapipe_rows_fall_into_their_classes(shared):
    path = shared / 'data/formats/mediapipe/coords.csv'
    rows = np.loadtxt(path, np.float32, delimiter=',', skiprows=1, usecols=range(1, 133))
    rows = rows.reshape(-1, 33, 4)

    clips, layout = read_labelled(path)

    assert layout.name == 'mediapipe33'
    assert [(clip.label, len(clip.present)) for clip in clips] == [
        ('biceps', 257),
        ('Shoulder', 230),
    ]
    poses = np.concatenate([clip.poses[0] for clip in clips])
    assert_array_equal(poses, rows[..., :3] * (rows[..., 3:] >= 0.05))


def test_real_photos_are_clips_of_one_frame(shared):
    clips = list(read_clips(shared / 'data/formats/mediapipe/pushups_down.csv'))

    assert [clip.poses.shape for clip in clips] == [(1, 1, 33, 3)] * 263


@pytest.mark.parametrize(
    ('name', 'scale', 'lengths'),
    [
        *((f'two_clips_{by}', 1, [67, 55]) for by in ('filename', 'session', 'time_restart')),
        *((name, 1, [67]) for name in ('frame_text_sorted', 'frame_dup_row')),
        *((name, 1, [67]) for name in ('counter_sequence', 'sample_and_frame')),
        ('mm_thousands', 1000, [67]),
    ],
)
def test_exported_tables_of_a_real_wave(shared, name, scale, lengths):
    (folder,) = shared.glob('cases/*-tables')

    clips = read(folder / f'{name}.csv', 'utd20')

    assert [len(clip.present) for clip in clips] == lengths
    assert_allclose(clips[0].poses / scale, only(folder / 'ref.csv', 'utd20').poses, atol=6e-4)
