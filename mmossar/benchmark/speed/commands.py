"""Time each command once, on synthetic inputs."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from mmossar.benchmark.speed.decode import write_video
from mmossar.benchmark.speed.timing import MMOSSAR, Cost, time_command
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, data_settings, synthetic_clips

PEOPLE, REPEATS, VIDEOS, KNOWN = 6, 2, 2, list(ACTIONS)[:8]
ARGUMENTS = {
    '--help': '',
    'list': '',
    'demo': '',
    'prepare': f'known --layout {LAYOUT} --out prepared',
    'fit': f'known --layout {LAYOUT} --out model.mmossar',
    'predict': 'model.mmossar site --json',
    'predict --timeline': 'model.mmossar recording.npy',
    'discover': 'model.mmossar site',
    'enroll': 'model.mmossar new site/stretch --out enrolled.mmossar',
    'export': 'model.mmossar --out model.onnx',
    'adapt': 'model.mmossar known site --out adapted.mmossar',
    'train': 'run.py --work-dir run',
    'test': 'run.py run/final.pth --scorers all',
    'benchmark': 'grid.py --out results',
    'report': 'results',
    'extract': 'videos --out features --backbone i3d --steps 3 --views 1 --size 112 --crop 112 '
    '--cfg-options backbone.weights=None',
}


def write_inputs(scale: int) -> None:
    """Write the files that ``ARGUMENTS`` names into the current folder."""
    clips = list(synthetic_clips(PEOPLE * scale, REPEATS, seed=11))
    known = [clip for clip in clips if clip.label in KNOWN]
    site = list(synthetic_clips(PEOPLE * scale, REPEATS, seed=12))
    for folder, chosen in ('known', known), ('site', site):
        for clip in chosen:
            path = Path(folder, str(clip.label), f'person{clip.subject}', f'{clip.name}.npy')
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, clip.poses[0])
    np.save('recording.npy', np.concatenate([clip.poses[0] for clip in site[::4]]))

    data = data_settings(str(write_store('store', clips, LAYOUT).path))
    Path('data.py').write_text(f'data = {data}')
    recipe = dict.fromkeys(['methods', 'backbones', 'schedules'], 'tempo')
    Path('run.py').write_text(f'data = {data}\nfragments = {recipe}')
    study = dict(datasets='data.py', methods='tempo', backbones='tempo', schedule='tempo')
    Path('grid.py').write_text(f'studies = dict(main={dict(study, seeds=[1, 2], scorers="all")})')

    Path('videos').mkdir()
    names = [f'{number}.mp4' for number in range(VIDEOS * scale)]
    for number, name in enumerate(names):
        write_video(Path('videos', name), 100 + number, gap=30)
    Path('videos/all.txt').write_text('\n'.join(names))


def measure(size: int = 1) -> dict[str, Cost]:
    """``size`` multiplies the number of clips and videos."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(size)
        return {
            f'`mmossar {command}`': time_command(*MMOSSAR, *command.split(), *arguments.split())
            for command, arguments in ARGUMENTS.items()
        }
