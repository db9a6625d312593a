import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
import tiny
from pages import ROOT, blocks, commands, script

import mmossar
from mmossar.cli import main
from mmossar.registry import LOSSES, METRICS, MODELS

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


@pytest.mark.usefixtures('jobs_in_this_process')
def test_a_new_loss_is_swept_and_its_table_compiles(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    quick = ['--cfg-options', *(f'{key}={value}' for key, value in tiny.QUICK.items())]
    with ExitStack() as stack:
        stack.callback(sys.modules.pop, 'pull', None)
        for registry in LOSSES, METRICS, MODELS:
            registry.import_from_location()
            stack.enter_context(mock.patch.dict(registry.module_dict))
        for kind, block in blocks(ROOT / 'docs/paper.md'):
            if named := re.match(r'[#%] (\w+\.\w+)\n', block):
                Path(named[1]).write_text(block)
            elif kind == 'python':
                exec(block, {})
            for command, shown in re.findall(r'\$ mmossar (.*)\n(.*)', block):
                args = command.split()
                assert main(args + quick * (args[0] == 'benchmark')) == 0
                assert shown in capsys.readouterr().out
                METRICS.module_dict.pop('known_error', None)  # The report is another process.

    table = Path('runs/report/wide.tex').read_text()
    assert re.search(r'^Pull \(ours\)( & (\\textbf{)?\d+\.\d\d}?){4} ', table, re.MULTILINE)
    assert 'Error' in table and 'chosen on validation' in table
    assert Path(re.search(r'\{(.*\.pdf)', Path('article.tex').read_text())[1]).exists()
    if not shutil.which('pdflatex'):
        pytest.skip('The table was not compiled: pdflatex is not on PATH')
    [(_, words)] = commands(script(kind, block))
    done = subprocess.run(words, input='', capture_output=True, text=True, errors='replace')
    assert done.returncode == 0 and Path('article.pdf').exists(), done.stdout
