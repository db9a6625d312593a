"""The process around a model: telemetry, forks, other writers and the terminal's encoding."""

import io
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import onnx
import pytest
from fitted import KNOWN, NEW, UNTRAINED, acted, fitted_model, flags, save_clips
from postures import LABELS, act, make_model, write_clips
from stored_files import FOLDER

import mmossar
from mmossar.cli import main
from mmossar.datasets.synthetic import LAYOUT

MODEL = FOLDER / 'model-1/actions.mmossar'
WAVE, ESCAPED = '挥手', rb'\u6325\u624b'

# It stops the program before the library loads, so that a failing test sends nothing either.
WATCH_IMPORTS = """
import os, sys

def watch(event, args):
    if event == 'import' and args[0].startswith('onnxruntime'):
        assert os.environ.get('ORT_DISABLE_TELEMETRY') == '1', 'telemetry is on'

sys.addaudithook(watch)
"""

OFFLINE = """
def refuse(event, args):
    if event in ('socket.bind', 'socket.connect', 'socket.getaddrinfo', 'socket.sendto'):
        print(event, args, file=sys.stderr)
        os._exit(1)

sys.addaudithook(refuse)
import mmossar
from mmossar.cli import main

mmossar.export('old', 'old.onnx')
print('Exported.', flush=True)
assert not any(main(command.split()) for command in sys.argv[1:])
"""

FORKS = """
import multiprocessing, os, signal, sys
import numpy as np
import mmossar

model = mmossar.load(sys.argv[1], threads=4)
clips = list(np.load(sys.argv[1].replace('actions.mmossar', 'clips.npz')).values())

def score(index):
    return model.predict(clips[index])[0].score

expected = [score(index) for index in range(len(clips))]
for predicts, deletes in (True, True), (True, False), (False, True), (False, False):
    if not os.fork():
        signal.alarm(60)
        assert not predicts or score(0) == expected[0]
        if deletes:
            del model
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7, (predicts, deletes)
with multiprocessing.get_context('fork').Pool(2) as pool:
    assert pool.map(score, range(len(clips))) == expected
print(score(0) == expected[0])
"""


def python(script, *args, **settings):
    command = [sys.executable, '-c', script, *map(str, args)]
    return subprocess.check_output(command, text=True, timeout=300, **settings)


def environment(home):
    """That of a new user, who has switched nothing off."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(('ORT_', 'XDG_'))}
    return env | dict(HOME=str(home), TMPDIR=str(home))


@pytest.mark.parametrize(
    'start',
    [
        'import mmossar; load = mmossar.load',
        'from mmossar.runtime.model import load',
        'import mmossar, onnxruntime; load = mmossar.load',
    ],
)
def test_onnx_runtime_starts_with_no_telemetry_and_records_nothing(start, tmp_path):
    script = f'{WATCH_IMPORTS}{start}; print(load(sys.argv[1]).labels)'

    assert 'bow' in python(script, MODEL, env=environment(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_new_process_exports_the_same_graph_with_no_network_and_leaves_only_caches(tmp_path):
    """With no stored graph it is captured again, where ``enroll`` reuses its parent's."""
    model = mmossar.enroll(fitted_model(), NEW, next(acted(range(3), [NEW])))
    other = onnx.load_from_string(model.graph)
    other.doc_string = 'Exported by another release.'
    mmossar.Model(model.manifest, other.SerializeToString(), model.weights).save(tmp_path / 'old')
    clips, labels, _ = acted(range(8), [*KNOWN, NEW])
    save_clips(tmp_path / 'data', clips, labels)
    (home := tmp_path / 'home').mkdir()
    fit = f'fit data --layout {LAYOUT} --out a --accept 0.5 {" ".join(flags(UNTRAINED))}'
    commands = fit, 'export a --out a.onnx', 'predict a.onnx data'
    settings = dict(env=environment(home), cwd=tmp_path, stderr=subprocess.STDOUT)

    printed = python(WATCH_IMPORTS + OFFLINE, *commands, **settings)

    assert printed.startswith('Exported.')
    assert (tmp_path / 'old.onnx').read_bytes() == model.graph
    left = [path.name for path in home.rglob('*') if path.is_file()]
    assert [name for name in left if not ('fontlist' in name or 'Grammar' in name)] == []
    made = {path.name for path in tmp_path.iterdir()} - {'old', 'data', 'home'}
    assert made == {'old.onnx', 'a', 'a.onnx'}


def test_telemetry_events_are_disabled_where_onnx_runtime_was_imported_first():
    script = (
        "import onnxruntime; onnxruntime.disable_telemetry_events = lambda: print('disabled')\n"
        'from mmossar import load'
    )

    assert python(script, env=os.environ | dict(ORT_DISABLE_TELEMETRY='1')) == 'disabled\n'


# The second only seems to have started the telemetry, which no test may do.
@pytest.mark.parametrize('first', ['', 'import onnxruntime, os; os.environ.clear()'])
def test_a_forked_child_predicts_and_exits(first):
    assert python(first + FORKS, MODEL) == 'True\n'


def test_enrolling_in_place_at_once_keeps_every_class(tmp_path, monkeypatch):
    def enroll(model, label, clips):
        if label == 'a':  # Without a lock, the others would read the old file meanwhile.
            started.set()
            overtaken.wait(0.5)
        overtaken.set()
        return make_model([*model.labels, label])

    def command(label):
        assert label == 'a' or started.wait(60)
        return main(['enroll', str(path), label, str(clip), '--out', str(path)])

    path, started, overtaken = tmp_path / 'model/a.mmossar', threading.Event(), threading.Event()
    (clip,) = write_clips(tmp_path, dict(a=act(3)))
    make_model().save(path)
    monkeypatch.setitem(vars(mmossar), 'enroll', enroll)

    with redirect_stdout(io.StringIO()), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(command, 'abc')) == [0, 0, 0]

    assert sorted(mmossar.load(path).labels) == sorted([*LABELS, *'abc'])
    assert list(path.parent.iterdir()) == [path]


def printed_in_cp1252(work):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), 'cp1252', write_through=True)) as stdout:
        work()
    assert stdout.errors == 'strict'
    return stdout.buffer.getvalue()


def test_commands_print_a_label_that_the_encoding_lacks(tmp_path):
    clips, labels, _ = acted(range(8))
    save_clips(tmp_path / 'data', clips, [WAVE if each == KNOWN[0] else each for each in labels])
    data, model = str(tmp_path / 'data'), str(tmp_path / 'a.mmossar')
    fit = ['fit', data, '--layout', LAYOUT, '--out', model, '--accept', '0.5', *flags(UNTRAINED)]

    for command in fit, ['predict', model, data], ['predict', model, data, '--json']:
        assert ESCAPED in printed_in_cp1252(lambda: main(command))  # noqa: B023
    assert WAVE in mmossar.load(model).labels


def test_python_prints_a_label_that_the_encoding_lacks():
    clips, labels, people = acted(range(8))
    labels = [WAVE if each == KNOWN[0] else each for each in labels]

    def fit_and_adapt():
        model = mmossar.fit(clips, labels, LAYOUT, people, 0.5, options=UNTRAINED)
        model.adapt(clips, labels, next(acted(range(4, 14))), options={'train_cfg.max_epochs': 0})

    fitted, adapted = printed_in_cp1252(fit_and_adapt).split(b'Found there')
    assert ESCAPED in fitted and ESCAPED in adapted
