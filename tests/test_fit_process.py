"""What ``fit`` and ``adapt`` leave behind, and what they cost."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from fitted import BRIEF, KNOWN, NEW, acted, fitted_model

import mmossar
from mmossar.datasets.synthetic import LAYOUT
from mmossar.formats import Clip
from mmossar.transforms.activity import ResampleActive

ENDLESS = """
import sys
import mmossar
from fitted import LAYOUT, acted
from mmossar.engine import members

members._cores = lambda: 2
clips, labels, subjects = acted(range(10))
options = {'train_cfg.min_steps': 10**6}
if sys.argv[1:]:
    mmossar.load(sys.argv[1]).adapt(
        clips, labels, clips, method='tempo_adapt', options=options, verbose=False
    )
else:
    mmossar.fit(clips, labels, LAYOUT, subjects, options=options, verbose=False)
"""


@pytest.mark.parametrize(
    ('command', 'how'),
    [('fit', signal.SIGTERM), ('adapt', signal.SIGKILL)],
)
def test_a_kill_leaves_no_process_and_no_poses(command, how, tmp_path):
    (temporary := tmp_path / 'tmp').mkdir()
    args = [sys.executable, '-c', ENDLESS]
    if command == 'adapt':
        fitted_model().save(tmp_path / 'model')
        args.append(tmp_path / 'model')
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = dict(os.environ, TMPDIR=str(temporary), PYTHONPATH=paths)
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    with subprocess.Popen(args, env=environment, start_new_session=True, **pipes) as process:
        try:
            while not any(temporary.glob('mmossar-*/1/config.json')):  # A worker is training.
                assert process.poll() is None, process.stdout.read().decode()
                time.sleep(0.1)
            process.send_signal(how)
            process.communicate(timeout=60)  # The pipe closes when the last process has gone.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    left = b''.join(file.read_bytes() for file in temporary.rglob('*') if file.is_file())
    joints = [clip[0, 0].tobytes() for clip in next(acted(range(10)))]
    assert process.returncode == -how and not any(joint in left for joint in joints)


def test_one_long_clip_makes_no_batch_larger_than_itself():
    clips, labels, subjects = acted(range(6))
    clips[3] = np.resize(clips[3], (36_000, 20, 3))
    sizes, resample = [], ResampleActive.forward

    def watched(self, batch):
        sizes.append(batch.poses.numel())
        return resample(self, batch)

    with mock.patch.object(ResampleActive, 'forward', watched):
        mmossar.fit(clips, labels, LAYOUT, subjects, options=BRIEF | {'train_cfg.min_steps': 3})

    assert max(size for size in sizes if isinstance(size, int)) == clips[3].size


def test_no_clip_or_group_is_named_in_a_model(capsys):
    def named(people, labels):
        poses, labels, subjects = acted(people, labels)
        clips = [Clip(f'ward/PATIENT/{n}', each[None]) for n, each in enumerate([*poses, poses[0]])]
        return clips, [*labels, labels[0]], [f'PATIENT{n % 2}' for n in (*subjects, 0)]

    clips, labels, groups = named(range(5), KNOWN)
    options = {'train_cfg.max_epochs': 0}

    model = mmossar.fit(clips, labels, LAYOUT, groups, options=options)
    moved = model.adapt(clips, labels, named(range(9), [*KNOWN, NEW])[0], options=options)

    assert capsys.readouterr().out.count('ward/PATIENT/') == 3
    assert [sum(each.report['left_out'].values()) for each in (model, moved)] == [1, 2]
    for each in model, moved:
        assert b'PATIENT' not in repr(each.manifest).encode() + each.graph + each.weights
