"""Time ``mmossar prepare`` on generated NTU files, beside another program."""

import itertools
import shlex
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from mmossar.benchmark.speed.timing import MMOSSAR, Cost, take_turns, time_command
from mmossar.formats.readers.ntu import JOINTS
from mmossar.formats.readers.ntu_missing import MISSING

MUTUAL = {*range(50, 61), *range(106, 121)}  # the actions of two people
TAKES = 3  # distinct files for each action; the other names are hard links to them
UNORIENTED = [3, 15, 19, 21, 22, 23, 24]  # joints whose orientation a Kinect gives as zero
NAME = 'S%03dC%03dP%03dR%03dA%03d'
LINE = '%.7G ' * 11 + '2\r\n'


def skeleton_text(action: int, rng: np.random.Generator) -> str:
    """A file as NTU's are written, of about 80 frames. One in 20 has a brief false body."""
    frames = int(np.clip(rng.lognormal(np.log(75), 0.35), 20, 300))
    lengths = [frames] * (1 + (action in MUTUAL)) + [9] * (rng.random() < 0.05)
    tracks = []
    for body, length in enumerate(lengths):
        pose = rng.uniform(-1, 1, (JOINTS, 3)) * [0.2, 0.8, 0.1] + [body - 0.3, 0, 3.5]
        poses = pose + rng.normal(0, 0.004, (length, JOINTS, 3)).cumsum(0)
        pixels = rng.uniform(100, 1000, (length, JOINTS, 4))
        turns = rng.uniform(-1, 1, (length, JOINTS, 4))
        turns[:, UNORIENTED] = 0
        head = f'{2**56 + body} 0 1 1 1 1 0 -0.08920905 -0.4797752 2\r\n{JOINTS}\r\n'
        rows = np.concatenate([poses, pixels, turns], -1).reshape(length, -1).tolist()
        tracks.append([head + LINE * JOINTS % tuple(row) for row in rows])
    seen = ([*filter(None, bodies)] for bodies in itertools.zip_longest(*tracks))
    return f'{frames}\r\n' + ''.join(f'{len(bodies)}\r\n{"".join(bodies)}' for bodies in seen)


def write_files(folder: Path, clips: int) -> Path:
    """Fill a new folder with ``.skeleton`` files of all 120 actions."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    takes = itertools.product((1, 2), (1, 2, 3), range(15), range(1, 107), range(1, 121))
    names = (
        (NAME % (setup + (18 if action > 60 else 1), camera, subject, repeat, action), action)
        for repeat, camera, setup, subject, action in takes
    )
    usable = ((name, action) for name, action in names if name not in MISSING)
    written: dict[tuple[int, int], Path] = {}
    for number, (name, action) in enumerate(itertools.islice(usable, clips)):
        path = folder / f'{name}.skeleton'
        if (first := written.setdefault((action, number // 120 % TAKES), path)) == path:
            path.write_bytes(skeleton_text(action, rng).encode())
        else:
            path.hardlink_to(first)
    return folder


def _time_into_new_folder(*words: str | Path) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        return time_command(*words, out)


def measure(size: int = 6000, repeats: int = 1, peer: str = '') -> dict[str, Cost]:
    """``size`` is the number of files. The command ``peer`` gets their folder and an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        raw, packed = write_files(Path(folder, 'raw'), size), Path(folder, 'raw.zip')
        with zipfile.ZipFile(packed, 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in raw.iterdir():
                archive.write(file, file.name)
        commands: dict[str, tuple] = {'Peer': (*shlex.split(peer), raw)} if peer else {}
        commands['`prepare`'] = *MMOSSAR, 'prepare', raw, '--out'
        commands['`prepare`, from a zip'] = *MMOSSAR, 'prepare', packed, '--out'
        timers = {name: partial(_time_into_new_folder, *words) for name, words in commands.items()}
        return take_turns(timers, repeats)
