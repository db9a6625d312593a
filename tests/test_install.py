"""The light install predicts with three libraries, and says what any other work needs."""

import json
import pkgutil
import subprocess
import sys

import pytest
import tiny
from posefiles import WRITERS, by_frame, keypoints
from postures import act, make_model, write_clips

from mmossar import Layout
from mmossar.engine.training import train
from mmossar.utils.extras import full_install

LIGHT = """
import sys
from importlib.machinery import PathFinder

ALLOWED = {*sys.stdlib_module_names, 'mmossar', 'numpy', 'onnxruntime', 'msgspec'}

class Light(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        if name.partition('.')[0] in ALLOWED or name.startswith('_sysconfigdata'):
            return super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Light
"""

COMMANDS = """
import json
from mmossar.cli import main

print([main(command) for command in json.loads(sys.argv[1])])
"""

API = """
import numpy as np
import mmossar

model, clip = mmossar.load('model'), np.load('a.npy')
stream = model.stream()
spans = [span for frame in clip if (span := stream.push(frame))]
model.save('again')
print(model.predict(clip)[0].label, next(model.timeline(clip)).label, spans[0].label)
"""


def light(folder, script, *args):
    command = [sys.executable, '-c', LIGHT + script, *map(json.dumps, args)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1], done.stderr


@pytest.fixture
def folder(tmp_path):
    make_model().save(tmp_path / 'model')
    write_clips(tmp_path, dict(a=act(1, frames=40), b=act(9), c=act(9, seed=1), d=act(8)))
    return tmp_path


def test_the_light_install_predicts_streams_and_makes_timelines(folder):
    assert light(folder, API) == ('bow bow bow', '')


def test_the_light_install_reads_every_format_that_needs_no_extra(folder):
    many = write_clips(folder / 'many', {index: act(0, 3) for index in range(3)})[0].parent
    commands = [['predict', 'model', str(many)]]
    for name in sorted(WRITERS.keys() - {'C3D', 'DeepLabCut', 'Parquet', 'SLEAP'}):
        layout, write = WRITERS[name]
        make_model(layout=layout, coords=Layout.of(layout).dims or 2).save(folder / f'{name}.model')
        path = write(folder / name / 'clip', by_frame(keypoints(layout)))
        commands += [
            ['predict', f'{name}.model', str(path), *more] for more in ([], ['--timeline'])
        ]

    codes, errors = light(folder, COMMANDS, commands)

    assert codes == str([0] * len(commands)), errors


def test_other_commands_say_what_to_install(folder):
    write_clips(folder / 'data/bow', dict(a=act(1)))
    commands = [
        'fit data --layout coco17 --out new',
        'enroll model jump b.npy --out new',
        'export model --out new.onnx',
        'adapt model data data --out new',
        'discover model b.npy c.npy d.npy',
        'predict model a.npy --plot new.png',
        'evaluate model data',
        'train config --cfg-options a=1',
        'test config new.pth',
        'benchmark grid --out new',
        'report data',
        'demo',
    ]

    codes, errors = light(folder, COMMANDS, [command.split() for command in commands])

    assert codes == str([1] * len(commands))
    assert errors.count('Run `pip install .`') == errors.count('mmossar: ') == len(commands), errors
    assert not list(folder.glob('*new*'))


def test_a_missing_module_of_anybody_else_keeps_its_traceback():
    with pytest.raises(ModuleNotFoundError), full_install():
        import a_users_module  # noqa: F401


def test_settings_for_each_parameter_need_nothing_that_python_3_14_removed(
    motions, tmp_path, monkeypatch
):
    monkeypatch.delattr(pkgutil, 'find_loader', raising=False)
    options = {'optim_wrapper.paramwise_cfg': dict(bias_lr_mult=2), 'train_cfg.max_epochs': 1}

    assert train(tiny.config(motions, tmp_path, options=options)).is_file()
