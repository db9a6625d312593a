import re
import subprocess
import sys
from pathlib import Path

from pages import ROOT, blocks, commands

import mmossar
from mmossar.cli import main

SHORTER = ['--cfg-options', 'train_cfg.min_steps=40', 'train_cfg.max_epochs=1', 'batch_size=16']
ALONE = 'import sys; sys.modules.update(mmossar=None, torch=None)\n'


def pattern(shown):
    """Match the lines shown, in order, by their label or the nearest one: training is cut short."""
    lines = re.findall(r'^(\S+\.npy)\S* +(?:-?[\d.]+ +)?(\w+)(?:.* (\w+))?', shown, re.MULTILINE)
    assert lines
    return r'[\s\S]*'.join(
        rf'{re.escape(name)}.* ({label}|{nearest or label})' for name, label, nearest in lines
    )


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    *steps, (_, deployed), _ = blocks(ROOT / 'docs/tutorial.md')
    ran = []
    for kind, block in steps:
        assert kind in ('python', 'console')
        if kind == 'python':
            exec(block, {})
        for command, shown in re.findall(r'\$ mmossar (.*)\n([^$]*)', block):
            [(_, args)] = commands(command)
            capsys.readouterr()
            assert main(args + SHORTER * (args[0] == 'fit')) == 0, command
            ran.append(args[0])
            if args[0] == 'predict':
                assert re.search(pattern(shown), capsys.readouterr().out), command

    assert ran == ['fit', 'predict', 'predict', 'discover', 'enroll', 'predict', 'export']
    assert all(Path(name).stat().st_size for name in ('long.png', 'long.gif', 'groups/group1.gif'))
    printed = subprocess.check_output([sys.executable, '-c', ALONE + deployed], text=True)
    names, labels = zip(*map(str.split, printed.splitlines()))
    expected = mmossar.load('actions.onnx').predict(f'new/{name}.npy' for name in names)
    assert list(labels) == [p.label or 'unknown' for p in expected]
    assert (labels[0], labels[-1]) == ('wave', 'unknown')
