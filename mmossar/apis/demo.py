"""Train and test CrossMax on synthetic motions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmossar.datasets.store import write_store
from mmossar.datasets.synthetic import LAYOUT, data_settings, synthetic_clips
from mmossar.engine.config import FIT_KEYS, check_options, compose, override
from mmossar.engine.testing import Verdicts, evaluate
from mmossar.engine.training import train
from mmossar.utils.files import atomic_write
from mmossar.visualization import overview

PLOT = 'scores.png'
OPTIONS = {
    'train_cfg.max_epochs': 15,
    'log_level': 'WARNING',
    'default_hooks.progress': dict(type='ProgressBarHook'),
}


def demo(
    folder: str | Path = 'work_dirs/demo', options: Mapping[str, Any] | None = None
) -> dict[str, Verdicts]:
    """Train and test CrossMax on synthetic motions, and return each scorer's test results.

    The clips, the checkpoint and a plot stay in ``folder``. ``options`` override the config.
    """
    check_options(options or {}, FIT_KEYS, 'It is for `mmossar fit`.')
    folder = Path(folder)
    store = write_store(folder / 'clips', synthetic_clips(people=20, repeats=2), LAYOUT)
    settings = dict(OPTIONS, data=data_settings(str(store.path)), work_dir=str(folder))
    cfg = compose(settings, backbones='ctrgcn_small', methods='crossmax', schedules='short')
    cfg = override(cfg, options or {})
    verdicts = evaluate(cfg, train(cfg), ['SoftMax'])
    scored = {name: each[:3] for name, each in verdicts.items()}
    with atomic_write(folder / PLOT) as file:
        overview(scored, 'Synthetic motions').savefig(file, format='png', dpi=120)
    return verdicts
