"""Write poses in the raw formats of the data sets."""

import itertools
import json
from pathlib import Path

import numpy as np
from scipy.io import savemat

from mmossar.formats.readers.smarthome import CLASSES as SMARTHOME_CLASSES
from mmossar.formats.readers.ucla import ACTIONS as UCLA_ACTIONS


def write_dataset(name, folder, frames=14):
    """Fill ``folder`` with a tiny data set, such as 'ntu60', whose classes can be learnt.

    Under every protocol, each class has two training clips and two test clips.
    """
    folder, rng = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    if name.startswith('ntu'):
        for action in range(1, int(name[3:]) + 1):
            people = 2 if 50 <= action <= 60 or action >= 106 else 1
            for setup, camera, subject in [(2, 2, 1), (3, 1, 1), (2, 3, 3), (3, 1, 3)]:
                clip = f'S{setup + 16 * (action > 60):03}C{camera:03}P{subject:03}R001A{action:03}'
                write_skeleton(folder / f'{clip}.skeleton', motion(action, rng, people, frames))
        return folder
    write, joints, actions, pattern, cameras = dict(
        smarthome=(write_smarthome, 13, SMARTHOME_CLASSES, '{}_p{:02}_r00_v01_c{:02}.json', (1, 2)),
        utd=(write_utd, 20, range(1, 28), 'a{}_s{}_t{}_skeleton.mat', (1, 2)),
        msr=(write_msr, 20, range(1, 21), 'a{:02}_s{:02}_e{:02}_skeleton3D.txt', (1, 2)),
        ucla=(write_ucla, 20, UCLA_ACTIONS, 'a{:02}_s{:02}_e00_v{:02}.json', (1, 3)),
    )[name]
    subjects = (3, 2) if name == 'smarthome' else (1, 2)
    for label, action in enumerate(sorted(actions)):
        for take in itertools.product(subjects, cameras):
            write(folder / pattern.format(action, *take), motion(label, rng, 1, frames, joints)[0])
    return folder


def motion(label, rng, people=1, frames=14, joints=25):
    """Upright people 3 m away, whose joints swing as ``label`` decides, [M, T, V, 3]."""
    body = np.random.default_rng(0).uniform(-1, 1, (joints, 3)) * [0.2, 0.8, 0.1]
    swing = np.random.default_rng([1, label]).normal(0, 0.08, (joints, 3))
    phase = np.sin(np.linspace(0, np.pi, frames))[:, None, None]
    places = np.array([[person, 0, 3] for person in range(people)])[:, None, None]
    poses = places + body + phase * swing
    return (poses + rng.normal(0, 0.005, poses.shape)).astype(np.float32)


def skeleton_text(frames):
    """NTU's text for a list of frames, each a dict from tracking id to a pose [25, 3]."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for body, pose in bodies.items():
            lines += [f'{72057594037927936 + body} 0 1 1 1 1 0 -0.089 -0.479 2', str(len(pose))]
            lines += [
                f'{x:.9g} {y:.9g} {z:.9g} 163.9 187.6 710.6 506.5 0.62 -0.1 0.77 -0.04 2'
                for x, y, z in np.asarray(pose).tolist()
            ]
    return '\n'.join(lines) + '\n'


def write_skeleton(path, poses):
    """Write [M, T, 25, 3] as an NTU ``.skeleton`` file. A pose of zeros is an absent body."""
    frames = np.asarray(poses).swapaxes(0, 1)
    bodies = [{body: pose for body, pose in enumerate(frame) if pose.any()} for frame in frames]
    return _write(path, skeleton_text(bodies))


def detection(pose):
    """One Smarthome detection of a pose [13, 3]: all x, then all y, then all z."""
    return dict(pose2d=pose[:, :2].T.ravel().tolist(), pose3d=pose.T.ravel().tolist())


def write_smarthome(path, poses):
    """Write [T, 13, 3] as a Toyota Smarthome file. A pose of zeros is an empty frame."""
    frames = [[detection(pose)] if pose.any() else [] for pose in np.asarray(poses)]
    return _write(path, json.dumps(dict(njts=13, K=20, frames=frames)))


def write_utd(path, poses):
    """Write [T, 20, 3] as a UTD-MHAD file."""
    savemat(path, dict(d_skel=np.transpose(poses, (1, 2, 0)).astype(float)), do_compression=True)
    return path


def write_msr(path, poses):
    """Write [T, 20, 3] as an MSR Action3D file."""
    rows = np.reshape(poses, (-1, 3)).tolist()
    return _write(path, ''.join(f'{x:.9g} {y:.9g} {z:.9g} 0.000000\n' for x, y, z in rows))


def write_ucla(path, poses):
    """Write [T, 20, 3] as an NW-UCLA file."""
    return _write(path, json.dumps(dict(file_name=path.stem, skeletons=poses.tolist(), label=1)))


def _write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
