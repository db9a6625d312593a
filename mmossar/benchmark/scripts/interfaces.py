"""Time every command and API call on a small input, and on one ten times as large. Linux only.

Run ``python -m mmossar.benchmark.scripts.interfaces`` on an idle machine. It takes about ten
minutes.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import mmossar
from mmossar.benchmark.scripts.costs import measure
from mmossar.benchmark.scripts.decode_speed import generate
from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import ACTIONS, LAYOUT, data_settings, synthetic_clips
from mmossar.formats import Clip
from mmossar.utils.text import markdown_table

PEOPLE, REPEATS, KNOWN = 6, 2, list(ACTIONS)[:8]
VIDEOS = 2
COMMANDS = dict(
    prepare=f'known --layout {LAYOUT} --out prepared',
    fit=f'known --layout {LAYOUT} --out model.mmossar',
    predict='model.mmossar site --json',
    timeline='model.mmossar recording.npy --timeline',
    discover='model.mmossar site',
    enroll='model.mmossar new site/stretch --out enrolled.mmossar',
    export='model.mmossar --out model.onnx',
    adapt='model.mmossar known site --out adapted.mmossar',
    train='run.py --work-dir run',
    test='run.py run/final.pth --scorers all',
    benchmark='grid.py --out results',
    report='results',
    extract='videos --out features --backbone i3d --steps 3 --views 1 --size 112 --crop 112 '
    '--cfg-options backbone.weights=None',
)


def write_inputs(scale: int) -> tuple[list[Clip], list[Clip]]:
    """Fill the current folder. Return the known clips, and the clips of another site."""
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
        generate(Path('videos', name), 100 + number, 320, 240, 30)
    Path('videos/all.txt').write_text('\n'.join(names))
    return known, site


def commands(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        words = ['predict' if name == 'timeline' else name, *COMMANDS.get(name, '').split()]
        cost = measure([sys.executable, '-m', 'mmossar', *words], os.sched_getaffinity(0))
        label = 'predict --timeline' if name == 'timeline' else name
        yield f'`mmossar {label}`', f'{cost.seconds:.2f} s, {cost.megabytes:,.0f} MB'


def calls(known: list[Clip], site: list[Clip]) -> Iterator[tuple[str, str]]:
    """One process makes all the calls, after it has imported what they need."""
    clips, labels, groups = zip(*((clip.poses, clip.label, clip.subject) for clip in known))
    new, recording = [clip.poses for clip in site], np.load('recording.npy')
    examples = [clip.poses for clip in site if clip.label == 'stretch']
    model, fit, adapt = mmossar.load('model.mmossar'), mmossar.fit, mmossar.adapt
    stream = model.stream()
    jobs: dict[str, Callable[[], Any]] = {
        '`load`': lambda: mmossar.load('model.mmossar'),
        '`predict`, one clip at a time': lambda: [model.predict([clip]) for clip in new],
        '`predict`, all at once': lambda: model.predict(new),
        '`stream.push`, every frame': lambda: list(map(stream.push, recording)),
        '`timeline`': lambda: list(model.timeline(recording)),
        '`discover`': lambda: model.discover(new),
        '`fit`': lambda: fit(clips, labels, LAYOUT, groups, verbose=False),
        '`adapt`': lambda: adapt(model, clips, labels, new, verbose=False),
        '`enroll`': lambda: mmossar.enroll(model, 'new', examples),
        '`export`': lambda: mmossar.export(model, 'model.onnx'),
        '`save`': lambda: model.save('copy.mmossar'),
    }
    for name, job in jobs.items():
        start = time.perf_counter()
        job()
        yield name, f'{time.perf_counter() - start:.3g} s'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--scales', type=int, nargs='+', default=[1, 10], metavar='TIMES')
    rows: dict[str, list[str]] = {}
    scales = parser.parse_args().scales
    for scale in scales:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            inputs = write_inputs(scale)
            sizeless = ['--help', 'list', 'demo'] if scale == scales[0] else []
            for name, cost in (*commands([*sizeless, *COMMANDS]), *calls(*inputs)):
                rows.setdefault(name, []).append(cost)
    header = ['Interface', *(f'{scale}x' for scale in scales)]
    print(markdown_table(header, ([name, *costs] for name, costs in rows.items())))


if __name__ == '__main__':
    main()
