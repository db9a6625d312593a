"""The files in ``stored/``, one folder for each version of each format, and what they answer.

After raising a format's version, run ``python tests/stored_files.py``. It adds the folders that are
missing, and never changes one that is there.
"""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tiny
from fitted import KNOWN, NEW, acted

import mmossar
from mmossar.benchmark import results
from mmossar.benchmark.report.studies import measure_grid
from mmossar.datasets.store import ClipStore, write_store
from mmossar.datasets.synthetic import LAYOUT, synthetic_clips
from mmossar.engine import checkpoint
from mmossar.engine.config import override, read
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.evaluation.catalogue import find_metric
from mmossar.formats import read_clips
from mmossar.formats import store as stored
from mmossar.runtime import manifest
from mmossar.utils.files import write_json

FOLDER = Path(__file__).with_name('stored')
ANSWERS = 'answers.json'
NARROW = {'backbone.widths': [4], 'backbone.strides': [2]}


def make_store(folder):
    thinned = dict(fps=1.5, notes=('Every 20th frame is kept.',))
    clips = [replace(clip, poses=clip.poses[:, ::20], **thinned) for clip in synthetic_clips(2, 1)]
    write_store(folder, clips, LAYOUT)


def use_store(folder):
    store = ClipStore(folder)
    since_2 = dict(fps=store.fps, notes=store.notes) if any(store.fps) else {}
    return dict(
        since_2,
        facts=[store.layout.name, store.digest, store.names, store.labels, store.subjects],
        subsets={name: rows.tolist() for name, rows in store.subsets.items()},
        shapes=[list(clip.poses.shape) for clip in read_clips(folder)],
        sums=[float(np.abs(store[row]).sum()) for row in range(len(store))],
    )


def make_checkpoint(folder):
    make_store(folder / 'clips')
    cfg = tiny.config(folder / 'clips', folder / 'run', options=NARROW | {'scorer.type': 'KNN'})
    tiny.train_one_epoch(cfg)
    shutil.copy(folder / 'run' / checkpoint.LAST, folder)
    shutil.copy(train(cfg, resume=True), folder)
    shutil.rmtree(folder / 'run')
    write_json(folder / 'config.json', override(cfg, {'data.store': '', 'work_dir': ''}).to_dict())


def use_checkpoint(folder):
    """Test both files, and finish the run. Its last epoch's random draws are not a format's."""
    places = {'data.store': str(folder / 'clips'), 'work_dir': str(folder)}
    cfg = override(read(folder / 'config.json'), places)
    scores = {
        name: evaluate(cfg, folder / name)['KNN'].scores.tolist()
        for name in (checkpoint.LAST, checkpoint.FINAL)
    }
    (folder / checkpoint.FINAL).unlink()
    return dict(scores, resumed_to=checkpoint.Checkpoint.load(train(cfg, resume=True)).epoch)


def make_model(folder):
    clips, labels, people = acted(range(4), KNOWN[:3])
    options = NARROW | {'train_cfg.max_epochs': 1, 'train_cfg.min_steps': 30}
    model = mmossar.fit(clips, labels, LAYOUT, people, 0.7, options=options, verbose=False)
    model.save(folder / 'actions.mmossar')
    clips, _, _ = acted([5], (*KNOWN[:3], NEW))
    np.savez_compressed(folder / 'clips.npz', *(clip[::6] for clip in clips))


def use_model(folder):
    model = mmossar.load(folder / 'actions.mmossar')
    clips = list(np.load(folder / 'clips.npz').values())
    answers = [[each.label, each.nearest, each.score] for each in model.predict(clips)]
    by_weights = Ensemble.of_model(model).predict([clip[None] for clip in clips]).scores.tolist()
    found = dict(answers=answers, by_weights=by_weights, threshold=model.threshold)
    if model.templates:
        firsts = (each.differences[:1] for each in model.explain(clips))
        found['differences'] = [[[d.part, d.start, d.stop, d.deviation] for d in f] for f in firsts]
    return found


def make_results(folder):
    cell = results.Cell('main', 'motions', 'cs', '1', 'standard', 'ctrgcn', 'softmax', 'own', 1)
    keys, rng, labels = results.Keys('0a', '0b'), np.random.default_rng(0), np.arange(30) % 3 - 1
    verdicts = labels, rng.integers(0, 2, 30), rng.random(30) + 0.3 * (labels >= 0)
    grid = results.Results(folder)
    trials = {
        f'{{"scorer.k": {k}}}': results.Trial(results.Keys('0c', f'0{k}'), keys) for k in (1, 2)
    }
    grid.update_index({cell: results.Sweep(find_metric('oscr'), trials)}, dict(motions='Motions'))
    for value, trial in enumerate(trials.values()):
        write_json(grid.validation_file(trial.validation), 50.0 + value)
    rule = json.dumps(dict(type='SoftMax', threshold=dict(type='otsu')))
    grid.save(
        keys,
        results.Result(*verdicts, labels % 3, [*KNOWN[:2], NEW], 'SoftMax', 0.6, rule, 10, 200),
    )
    grid.save(keys, results.Embeddings(rng.random((5, 1, 2)), np.arange(5), ['joint']))


def use_results(folder):
    grid = results.Results(folder)
    ((cell, keys),) = grid.finished().items()
    return dict(
        method=cell.method,
        studies=list(measure_grid(grid, None).studies),
        metrics=[grid.result(keys).metrics[name] for name in ('auroc', 'acc', 'hos')],
        features=grid.embeddings(keys).features.tolist(),
    )


# For each format: its version, how to make a folder of it, and how to get that folder's answers.
FORMATS = dict(
    store=(stored.VERSION, make_store, use_store),
    checkpoint=(checkpoint.VERSION, make_checkpoint, use_checkpoint),
    model=(manifest.VERSION, make_model, use_model),
    results=(results.VERSION, make_results, use_results),
)


def answers(kind, folder):
    """What a copy of the folder gives, as JSON would hold it."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, kind)))
        return json.loads(json.dumps(FORMATS[kind][2](copy)))


if __name__ == '__main__':
    for kind, (version, make, _) in FORMATS.items():
        if not (folder := FOLDER / f'{kind}-{version}').exists():
            make(folder)
            write_json(folder / ANSWERS, answers(kind, folder))
    for lock in FOLDER.rglob('.*lock'):
        lock.unlink()
