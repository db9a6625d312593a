"""Write motion capture, SLEAP and DeepLabCut files. ``frames`` are as in ``posefiles``."""

import json
import pickle
import warnings

import c3d
import h5py
import numpy as np

from mmossar.skeleton import Layout

KINECT, COCO = Layout.of('kinect20').joints, Layout.of('coco17').joints


def made(path, suffix):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_suffix(suffix)


def dense(frames, joints, width):
    """[M, T, V, C + 1], with NaN for nobody."""
    values = np.full((max(map(len, frames), default=1) or 1, len(frames), joints, width), np.nan)
    for at, people in enumerate(frames):
        values[: len(people), at] = np.reshape(people, (-1, joints, width))
    return values


def seen(frames):
    """One person's points [T, V, 3], for a format without confidences."""
    values = dense(frames, len(KINECT), 4)[0]
    return np.where(values[..., 3:] > 0.05, values[..., :3], np.nan)


def trc_text(points, names, unit='m', fps=30, first=1):
    rows = [
        ['PathFileType', 4, '(X/Y/Z)', 'clip.trc'],
        ['DataRate', 'CameraRate', 'NumFrames', 'NumMarkers', 'Units'],
        [fps, fps, len(points), len(names), unit],
        ['Frame#', 'Time', *(text for name in names for text in (name, '', ''))],
        ['', '', *(f'{axis}{at + 1}' for at in range(len(names)) for axis in 'XYZ')],
        [],
        *([first + at, at / fps, *pose.ravel().tolist()] for at, pose in enumerate(points)),
    ]
    return ''.join('\t'.join(map(str, row)).replace('nan', '') + '\n' for row in rows)


def write_trc(path, points, names=KINECT, **header):
    made(path, '.trc').write_text(trc_text(points, names, **header))
    return made(path, '.trc')


def write_c3d(path, points, names=KINECT, unit='m', fps=30, angles=None):
    writer = c3d.Writer(point_rate=fps, point_units=unit)
    for pose in points:
        rows = np.zeros((len(pose), 5), np.float32)
        rows[:, :3], rows[:, 3] = np.where(np.isnan(pose), 7, pose), -1 * np.isnan(pose).any(1)
        writer.add_frames([(rows, np.zeros((0, 0)))])
    writer.set_point_labels(list(names))
    if angles:
        writer.point_group.add_str('ANGLES', '', angles, len(angles), 1)
    with made(path, '.c3d').open('wb') as stream, warnings.catch_warnings(action='ignore'):
        writer.write(stream)
        stream.truncate(stream.tell() - -16 * len(names) * len(points) % 512)  # No padding.
    return made(path, '.c3d')


def bvh_text(bones, motion, period=0.033333):
    """``bones`` is (name, offset, channels, children), and an end site has no name."""

    def block(word, name, offset, channels='', children=()):
        inside = f'CHANNELS {len(channels.split())} {channels}\n' * bool(name)
        inside += ''.join(block('JOINT' if child[0] else 'End Site', *child) for child in children)
        return f'{word} {name}\n{{\nOFFSET {" ".join(map(str, offset))}\n{inside}}}\n'

    rows = ''.join(' '.join(map(str, row)) + '\n' for row in motion)
    counts = f'Frames: {len(motion)}\nFrame Time: {period}\n'
    return f'HIERARCHY\n{block("ROOT", *bones)}MOTION\n{counts}{rows}'


def write_bvh(path, points):
    root, *others = ((name, [0, 1, 0], 'Xposition Yposition Zposition') for name in KINECT)
    motion = np.concatenate([points[:, :1], points[:, 1:] - points[:, :1]], 1)
    made(path, '.bvh').write_text(bvh_text((*root, others), motion.reshape(-1, 60).tolist()))
    return made(path, '.bvh')


def write_slp(path, instances, frames, nodes=COCO, edges=(), tracks=(), videos=({},)):
    """An instance is (frame's index, pose [V, 3], track, by hand); a frame is (video, number)."""
    fields = ['instance_id', 'instance_type', 'frame_id', 'skeleton', 'track', 'from_predicted']
    fields += ['point_id_start', 'point_id_end']
    rows, points = [], {True: [], False: []}
    for at, (frame, pose, track, by_hand) in enumerate(instances):
        own = points[by_hand]
        rows.append((at, not by_hand, frame, 0, track, -1, len(own), len(own) + len(pose)))
        own += [(x, y, score >= 0, score) for x, y, score in pose]
    last = len(nodes) - 1  # The skeleton has its own order of the file's nodes.
    links = [dict(source=last - a, target=last - b, type={'py/id': 2}) for a, b in edges]
    if links:
        links.insert(0, dict(source=0, target=1, type={'py/reduce': [{}, {'py/tuple': [2]}]}))
        links[1]['type'] = {'py/reduce': [{}, {'py/tuple': [1]}]}
    skeleton = dict(links=links, nodes=[dict(id=last - at) for at in range(len(nodes))])
    metadata = dict(skeletons=[dict(nx_graph=skeleton)], nodes=[dict(name=n) for n in nodes[::-1]])
    point = [('x', 'f8'), ('y', 'f8'), ('visible', '?'), ('score', 'f8')]
    with h5py.File(made(path, '.slp'), 'w') as file:
        file.create_group('metadata').attrs.update(json=json.dumps(metadata), format_id=1.2)
        file['instances'] = np.array(rows, [(field, 'i8') for field in fields])
        file['frames'] = np.array(frames, [('video', 'u4'), ('frame_idx', 'u8')])
        file['points'], file['pred_points'] = (np.array(points[key], point) for key in points)
        file['tracks_json'] = np.array([json.dumps([0, name]) for name in tracks], 'S')
        file['videos_json'] = np.array([json.dumps(dict(backend=v)) for v in videos], 'S')
    return made(path, '.slp')


def write_detections(path, frames):
    instances = [(at, pose, -1, False) for at, people in enumerate(frames) for pose in people]
    return write_slp(path, instances, [(0, at) for at in range(len(frames))])


def write_analysis(path, values, nodes=COCO, edges=(), tracks=()):
    with h5py.File(made(path, '.h5'), 'w') as file:
        file['tracks'] = values[..., :2].transpose(0, 3, 2, 1)
        file['point_scores'] = values[..., 2].transpose(0, 2, 1)
        file['track_occupancy'] = np.ones(values.shape[1::-1], np.uint8)
        file['node_names'], file['track_names'] = np.array(nodes, 'S'), np.array(tracks, 'S')
        file['edge_inds'] = np.array(edges, int)
    return made(path, '.h5')


def write_dlc(path, values, parts=COCO, individuals=None, fixed=False):
    """Write [M, T, V, 3] as pandas does, in its table format or in its fixed one."""
    titles = [
        ('DLC', *who, part, axis)
        for who in ([[name] for name in individuals] if individuals else [[]])
        for part in parts
        for axis in ('x', 'y', 'likelihood')
    ]
    rows = values.swapaxes(0, 1).reshape(-1, len(titles))
    with h5py.File(made(path, '.h5'), 'w') as file:
        group = file.create_group('df_with_missing')
        group.attrs['info'] = np.bytes_(pickle.dumps(['scorer', 'bodyparts', 'coords'], 0))
        if fixed:
            group['axis1'], group['block0_values'] = np.arange(len(rows)), rows
            for at, level in enumerate(zip(*titles)):
                names, labels = np.unique(np.array(level, 'S'), return_inverse=True)
                group[f'block0_items_level{at}'], group[f'block0_items_label{at}'] = names, labels
        else:
            kind = [('index', 'i8'), ('values_block_0', 'f8', len(titles))]
            group['table'] = np.array([*enumerate(rows)], kind)
            group['table'].attrs['values_block_0_kind'] = np.bytes_(pickle.dumps(titles, 0))
    return made(path, '.h5')


MOCAP_WRITERS = dict(
    BVH=('kinect20', lambda path, frames: write_bvh(path, seen(frames))),
    C3D=('kinect20', lambda path, frames: write_c3d(path, seen(frames))),
    DeepLabCut=('coco17', lambda path, frames: write_dlc(path, dense(frames, 17, 3))),
    SLEAP=('coco17', write_detections),
    TRC=('kinect20', lambda path, frames: write_trc(path, seen(frames))),
)
