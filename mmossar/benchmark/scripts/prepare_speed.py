"""Time ``mmossar prepare`` on generated NTU files, beside another program. Linux only.

Run ``python -m mmossar.benchmark.scripts.prepare_speed --peer 'python official.py'``.
"""

import argparse
import itertools
import os
import shlex
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmossar.benchmark.scripts.costs import Cost, measure
from mmossar.formats.readers.ntu import JOINTS
from mmossar.formats.readers.ntu_missing import MISSING
from mmossar.utils.text import markdown_table

NTU120 = 114_000
MUTUAL = {*range(50, 61), *range(106, 121)}  # the actions of two people
TAKES = 3  # distinct files for each action; the other names are hard links to them
UNORIENTED = [3, 15, 19, 21, 22, 23, 24]  # joints whose orientation a Kinect gives as zero
NAME = 'S%03dC%03dP%03dR%03dA%03d'
LINE = '%.7G ' * 11 + '2\r\n'


def recording(action: int, rng: np.random.Generator) -> str:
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


def generate(folder: Path, clips: int) -> Path:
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
            path.write_bytes(recording(action, rng).encode())
        else:
            path.hardlink_to(first)
    return folder


def pack(folder: Path) -> Path:
    path = folder.with_suffix('.zip')
    with zipfile.ZipFile(path, 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    return path


def compare(folder: Path, clips: int, peer: Sequence[str], zipped: bool) -> dict[str, Cost]:
    """Run each program once on the same files. The peer comes first."""
    raw, out, cores = generate(folder / 'raw', clips), folder / 'out', os.sched_getaffinity(0)
    ours = sys.executable, '-m', 'mmossar', 'prepare', '--out', out
    runs: dict[str, tuple] = {'Peer': ((*peer, raw, out), cores)} if peer else {}
    runs['mmossar, one core'] = (*ours, raw), {min(cores)}
    runs['mmossar, all cores'] = (*ours, raw), cores
    if zipped:
        runs['mmossar, all cores, zip'] = (*ours, pack(raw)), cores
    costs = {}
    for name, run in runs.items():
        out.mkdir()
        costs[name] = measure(*run)
        shutil.rmtree(out)
    return costs


def table(costs: dict[str, Cost]) -> str:
    """A Markdown table, in which each run is compared with the first."""
    name, first = next(iter(costs.items()))
    header = ['Run', 'Seconds', 'CPU seconds', 'Peak MB', f'Speed against "{name}": wall', 'CPU']
    rows = []
    for name, (seconds, cpu, peak) in costs.items():
        ratios = f'{first.seconds / seconds:.1f}x', f'{first.cpu_seconds / cpu:.1f}x'
        rows.append([name, f'{seconds:.1f}', f'{cpu:.1f}', f'{peak:.0f}', *ratios])
    return markdown_table(header, rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        'python -m mmossar.benchmark.scripts.prepare_speed', description=__doc__.splitlines()[0]
    )
    parser.add_argument('--clips', type=int, default=3000, help=f'3,000; NTU120 has {NTU120:,}')
    parser.add_argument('--peer', default='', metavar='COMMAND', help='gets RAW and OUT folders')
    parser.add_argument('--zip', action='store_true', help='also read the files from an archive')
    args = parser.parse_args(argv)
    if not 0 < args.clips <= 10 * NTU120:
        parser.error(f'Give 1 to {10 * NTU120:,} clips.')
    with tempfile.TemporaryDirectory() as folder:
        costs = compare(Path(folder), args.clips, shlex.split(args.peer), args.zip)
    print(f'{args.clips:,} clips, {len(os.sched_getaffinity(0))} cores\n\n{table(costs)}')


if __name__ == '__main__':
    main()
