"""Every example in the docs is run, or else parsed and resolved. CONTRIBUTING.md says which."""

import ast
import doctest
import functools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
import torch
from mmengine import Config
from pages import PAGES, ROOT, blocks, commands, script
from posefiles import by_frame, write_mmpose
from rawfiles import motion, write_dataset
from videofiles import reading_pixels, write_poses_video

import mmossar
from mmossar.benchmark.grid import read_grid
from mmossar.benchmark.results import select
from mmossar.cli import build_parser, main
from mmossar.cli._options import pairs
from mmossar.engine.config import OTHER_KEYS, TRAINING_KEYS, fragment, join, override, read
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import choose_scorers, evaluate
from mmossar.engine.training import train
from mmossar.registry import KINDS, METRICS, MODELS, RECOGNIZERS, SCORERS
from mmossar.utils.errors import InputError

CONFIG = 'crossmax_ctrgcn_small_utd'
PLACEHOLDERS = dict(
    CONFIG=CONFIG,
    CHECKPOINT=f'work_dirs/{CONFIG}/final.pth',
    MODEL='actions.mmossar',
    INPUT='clip.npy',
    NAME='coco17',
) | {'clips/': 'poses/', '~/Downloads/Skeleton': 'raw/utd'}
DATA_SETS = {'utd', 'msr'}
ALWAYS_RUN = {'adapt', 'discover', 'enroll', 'evaluate', 'export', 'fit', 'list', 'predict'}
ALWAYS_RUN |= {'detect', 'poses', 'prepare'}
FITTED = []  # A slow command that several pages give is run once.
# These need a finished benchmark and an official checkpoint, so only their imports are run.
NOT_AT_HAND = "Results('DIR')", "torch.load('joint.pt'"
NO_DEVICE = re.compile(r'camera(:|$)|yolo.*\.onnx')  # These commands are only parsed.
NOT_CODE = {'', 'js', 'json', 'text', '{eval-rst}', '{toctree}'}
OTHER_PROGRAMS = {'.', 'awk', 'cd', 'cp', 'git', 'grep', 'mkdir', 'tensorboard'}
OTHER_PROGRAMS |= {'mypy', 'pytest', 'ruff', 'sphinx-build'}


@contextmanager
def shortened():
    """Cut each schedule to one epoch as its file is read, so that commands stay as written."""
    whole = Config.fromfile

    def fromfile(*args, **settings):
        cfg = whole(*args, **settings)
        if 'visualizer' in cfg:
            cfg.merge_from_dict({'train_cfg.max_epochs': 1, 'train_cfg.min_steps': 0})
            cfg.visualizer.vis_backends = []
        if cfg.get('data', {}).get('store') in DATA_SETS:
            cfg.data.frames = 8
        return cfg

    with (
        mock.patch.object(Config, 'fromfile', fromfile),
        mock.patch.dict(os.environ, MMOSSAR_DATA='data'),
        mock.patch('mmossar.engine.folds.MEMBERS', 2),
        mock.patch('mmossar.engine.recipe.METHOD', 'tempo'),  # The tutorial runs the default.
    ):
        yield


def acted(actions, repeats, seed):
    rng = np.random.default_rng(seed)
    return [100 * motion(a, rng, joints=17)[0, ..., :2] for _ in range(repeats) for a in actions]


def own_data():
    """What the examples take the reader to have."""
    clips, labels = acted([0, 1], 12, seed=0), ['wave', 'clap'] * 12
    names = [f'clip{number}' for number in range(len(clips))]
    return dict(
        clips=clips,
        labels=labels,
        subjects=[number // 4 for number in range(len(clips))],
        new_clips=acted([0, 2], 1, seed=1),
        unlabelled=acted([0, 1, 2], 7, seed=2),
        keypoints=clips[0],
        recording=np.concatenate(clips[:3]),
        camera=[*clips[0], None, *clips[1]],
        mine=[(name, label, clip[None]) for name, label, clip in zip(names, labels, clips)],
        training_names=names[:12],
        test_names=names[12:],
        TheirModel=torch.nn.Module,
    )


def write_poses(path, clip):
    write_mmpose(Path(path), by_frame(np.insert(clip, 2, 1, axis=-1)[None]))


def write_film(path, clip):
    write_poses_video(Path(path), np.insert(clip, 2, 1, axis=-1)[:, None])


@pytest.fixture(scope='module')
def template(tmp_path_factory):
    """The files that the examples name."""
    folder, own = tmp_path_factory.mktemp('reader'), own_data()
    with chdir(folder), shortened():
        for (name, label, clip), subject in zip(own['mine'], own['subjects']):
            write_poses(f'poses/{label}/{subject}/{name}.json', clip[0])
            write_film(f'videos/{label}/{subject}/{name}.mp4', clip[0])
        write_film('long.mp4', own['recording'][:40])
        for place, clips in dict(new_site=own['unlabelled'], salutes=acted([3], 2, 3)).items():
            for name, clip in enumerate(clips):
                write_poses(f'{place}/{name}.json', clip)
        for name in 'clip.json', 'a.json':
            write_poses(name, own['keypoints'])
        for name, given in dict(clip='keypoints', b='keypoints', long='recording').items():
            np.save(name, own[given])
        for name in DATA_SETS:
            main(['prepare', str(write_dataset(name, f'raw/{name}')), '--out', f'data/{name}'])
        for name in 'configs', 'configs/_base_', 'examples', 'tools':
            Path(Path(name).name).symlink_to(ROOT / name)
        Path('my_package.py').touch()
        Path('my_method.py').write_text("fragments = dict(methods='arpl')")
        Path('bin').mkdir()
        Path('bin/srun').symlink_to(shutil.which('echo'))
        check_mmossar(['fit', 'poses/', '--layout', 'coco17', '--out', 'actions.mmossar'])
        train(read(CONFIG))
    return folder


@pytest.fixture
def reader(template, tmp_path, monkeypatch):
    """A reader's folder, and their variables. Parts that they register are forgotten afterwards."""
    monkeypatch.chdir(shutil.copytree(template, tmp_path / 'reader', symlinks=True))
    for folder in Path.cwd(), ROOT / 'examples':
        monkeypatch.syspath_prepend(folder)
    with shortened(), reading_pixels(), ExitStack() as stack:
        for registry in MODELS, *KINDS.values():
            registry.import_from_location()
            stack.enter_context(mock.patch.dict(registry.module_dict))
        yield dict(own_data(), mmossar=mmossar, model=mmossar.load('actions.mmossar'))
    for name in [name for name in sys.modules if name.startswith('mmossar_example')]:
        del sys.modules[name]


def check_config(cfg):
    experiment = resolve(cfg)
    experiment.build_scorer(cfg.scorer)
    if experiment.data.layout.dims:  # Otherwise the network's width comes from the data.
        experiment.build_model(initialise=False)
    return experiment


def with_settings(base, settings):
    """A whole part replaces the base's. Anything less is merged into it."""
    marks = dict(data='protocols', method='head', backbone='type', scorer='type')
    whole = {key: value for key, value in settings.items() if key in marks and marks[key] in value}
    rest = {key: value for key, value in settings.items() if key not in whole}
    return join([base, Config(whole)], rest)


def check_settings(text):
    """A block of settings is a grid, a whole config, or a change to a shipped config."""
    Path('block.py').write_text(text)
    cfg = read('block.py')
    if 'studies' in cfg:
        assert read_grid('block.py')
    else:
        assert set(cfg) <= {*TRAINING_KEYS, *OTHER_KEYS}
        whole = {'data', 'backbone', 'method', 'optim_wrapper'} <= set(cfg)
        check_config(cfg if whole else with_settings(read(CONFIG), cfg.to_dict()))


def use_new_parts(before, motions):
    """Defining a part runs none of its methods."""
    scorers, metrics, methods = (set(each.module_dict) - known for each, known in before.items())
    if scorers or metrics:
        cfg = read(CONFIG)
        for verdicts in evaluate(cfg, PLACEHOLDERS['CHECKPOINT'], scorers).values():
            assert np.isfinite([METRICS.find(name)(*verdicts[:3]) for name in metrics]).all()
            assert np.isfinite(verdicts.scores).all()
    for name in methods:
        train(tiny.config(motions, name, 'source_only', options={'method.type': name}))


def check_python(text, variables, motions):
    if text.startswith('>>>'):
        example = doctest.DocTestParser().get_doctest(text, variables, 'example', None, 0)
        doctest.DebugRunner().run(example, clear_globs=False)
        return
    tree = ast.parse(text)
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}
    if used <= {'dict', 'list', 'range'} and all(isinstance(n, ast.Assign) for n in tree.body):
        return check_settings(text)
    if any(need in text for need in NOT_AT_HAND):
        tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    before = {each: set(each.module_dict) for each in (SCORERS, METRICS, RECOGNIZERS)}
    exec(compile(tree, 'example', 'exec'), variables)
    use_new_parts(before, motions)


@functools.cache
def grid(name, *options):
    return read_grid(name, pairs(list(options)))


def check_mmossar(words):
    """Resolve what the command names, and run it if the reader's folder has what it needs."""
    args = build_parser().parse_args(words)
    runs = words[0] in ALWAYS_RUN and not any(map(NO_DEVICE.match, words))
    trained = re.findall(r'work_dirs/(\w+)/final\.pth', ' '.join(words))
    if 'config' in args:
        cfg = override(read(args.config), pairs(args.cfg_options))
        choose_scorers(check_config(cfg), getattr(args, 'scorers', []))
        assert set(trained) <= {Path(args.config).stem}
        stores = {each.get('store') for each in cfg.data.get('domains', {'': cfg.data}).values()}
        runs = stores <= DATA_SETS and args.launcher == 'none' and args.check is None
    elif trained:
        runs = read(trained[0]).data.get('store') in DATA_SETS
    elif 'grid' in args:
        only = {axis: text.split(',') for axis, text in (each.split('=') for each in args.only)}
        assert select(grid(args.grid, *args.cfg_options), only)
    elif getattr(args, 'backbone', None):
        fragment('backbones', args.backbone)
    if runs and words not in FITTED:
        assert main(words) == 0
        if words[0] in ('fit', 'adapt'):
            FITTED.append(words)


def check_command(variables, words):
    match [PLACEHOLDERS.get(word, word) for word in words]:
        case ['mmossar', '--help' | '--version']:
            pass
        case ['mmossar', *rest] | ['python', '-m', 'mmossar', *rest]:
            check_mmossar(rest)
        case ['python', tool, *rest] if tool.startswith('tools/'):
            with (
                mock.patch('sys.argv', [tool, *rest]),
                mock.patch('mmossar.cli.main', check_mmossar),
                pytest.raises(SystemExit) as end,
            ):
                runpy.run_path(tool, run_name='__main__')
            assert not end.value.code
        case [tool, *rest] if tool.startswith('tools/'):  # It prints what it would have launched.
            stubs = dict(PYTHON='echo', PATH=f'bin{os.pathsep}{os.environ["PATH"]}')
            printed = subprocess.check_output([tool, *rest], env=variables | stubs, text=True)
            check_mmossar(shlex.split(printed.rpartition('-m mmossar ')[2]))
        case ['pip', 'install', *rest]:
            project = tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']
            for extras in re.findall(r'\.\[(.*?)\]', ' '.join(rest)):
                assert set(extras.split(',')) <= set(project['optional-dependencies'])
            assert not any(word.startswith('mmossar') for word in rest), 'It is not on PyPI.'
        case ['python3', '-m', 'venv', _]:
            pass
        case [program, *_]:
            assert program in OTHER_PROGRAMS


def check_block(kind, text, variables, motions):
    if kind == 'python':
        check_python(text, variables, motions)
    elif kind in ('bash', 'console'):
        subprocess.run(['bash', '-n'], input=script(kind, text), text=True, check=True)
        for command in commands(script(kind, text)):
            check_command(*command)
    else:
        assert kind in NOT_CODE


# The tutorials have tests of their own, which check their output too.
@pytest.mark.parametrize(
    'page',
    [p for p in PAGES if blocks(p) and p.stem not in ('tutorial', 'paper')],
    ids=lambda page: page.stem,
)
def test_a_pages_examples_work(page, reader, motions):
    for kind, text in blocks(page):
        print(text)  # The last one shown is the one that failed.
        check_block(kind, text, reader, motions)


@pytest.mark.parametrize(
    ('kind', 'text', 'fault'),
    [
        ('bash', 'mmossar speed [--bach 2]', SystemExit),
        ('bash', 'cd x && mmossar predict MODEL absent.npy', AssertionError),
        ('bash', 'tools/dist_train.sh configs/absent.py 4', InputError),
        ('bash', 'python tools/train.py CONFIG --cfg-options method.head.absent=1', InputError),
        ('bash', 'python -m mmossar measure utd --absent', SystemExit),
        ('bash', "pip install '.[absent]'", AssertionError),
        ('console', '$ mmossar benchmark absent\nIts output', InputError),
        ('python', "backbone = dict(type='CTRGCN', absent=1)", InputError),
        ('python', "backbones = dict(type='CTRGCN')", AssertionError),
        ('python', 'model.absent()', AttributeError),
        ('python', '>>> len(model.labels)\n3', doctest.DocTestFailure),
        ('sh', 'mmossar demo', AssertionError),
    ],
)
def test_a_wrong_example_is_caught(kind, text, fault, reader, motions):
    with pytest.raises(fault):
        check_block(kind, text, reader, motions)


def test_the_readme_links_every_page_and_the_api_page_has_every_public_name():
    linked = set(re.findall(r'\(([\w/-]+\.md)', (ROOT / 'README.md').read_text('utf-8')))
    listed = re.findall(r':: mmossar\.(\w+)', (ROOT / 'docs/api.md').read_text('utf-8'))

    assert {p.relative_to(ROOT).as_posix() for p in PAGES} - linked == {
        'README.md',
        'docs/index.md',
    }
    assert set(mmossar._HOMES) <= set(listed)
