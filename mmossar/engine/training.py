"""The one training path: a config in, ``final.pth`` out."""

import copy
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from mmengine import Config, DefaultScope, dist

from mmossar.datasets.validation import Validated
from mmossar.engine.checkpoint import (
    FINAL,
    LAST,
    Checkpoint,
    differences,
    load_weights,
    read_tensors,
)
from mmossar.engine.compiling import check_compiler
from mmossar.engine.effects import check_effects
from mmossar.engine.finetuning import fine_tune
from mmossar.engine.launch import from_main
from mmossar.engine.lineage import lineage_of
from mmossar.engine.resolve import Experiment, plain, resolve, without_rule
from mmossar.engine.runner import Runner
from mmossar.engine.scoring import OutputCache, fit_scorer, threshold_of
from mmossar.engine.settings import runner_settings
from mmossar.engine.testing import check_network, check_unseen
from mmossar.engine.validation import RECORD
from mmossar.models.backbones.official import import_official
from mmossar.models.heads.linear import LinearHead
from mmossar.models.recognizers import MultiStream
from mmossar.utils.errors import InputError
from mmossar.utils.files import naming_a_full_disk
from mmossar.utils.memory import keep_freed_memory
from mmossar.utils.text import escaping_stdout

RESULTS = LAST, FINAL, RECORD, 'best_*_[0-9]*.pth', 'epoch_[0-9]*.pth', 'iter_[0-9]*.pth'


def work_dir_of(cfg: Config) -> Path:
    return Path(cfg.get('work_dir') or Path('work_dirs', Path(cfg.filename or 'run').stem))


def set_up(
    experiment: Experiment, resume: bool, ranks: int
) -> tuple[MultiStream, Checkpoint | None]:
    """Find every fault that can be found before training. Return the run, as far as it got."""
    cfg, data = experiment.cfg, experiment.data
    experiment.build_scorer(cfg.scorer)
    runner_settings(experiment, isinstance(data, Validated))
    check_compiler(cfg.get('compile'), cfg.get('cuda_graphs'))
    clips = min(cfg.batch_size, len(data.train), len(data.outliers or data.target or data.train))
    if clips < ranks:
        raise InputError(
            f'A step has {clips} clips, which {ranks} ranks cannot divide. '
            'Raise `batch_size`, or use fewer ranks.'
        )
    _check_ranks_agree(experiment)
    # The main rank's folder alone counts: other machines may each have their own.
    paths = [work_dir_of(cfg) / name for name in (FINAL, LAST) if resume and dist.is_main_process()]
    newest = list(filter(Path.exists, paths))[:1]
    saved = from_main([(path, Checkpoint.load(path)) for path in newest])
    network = experiment.build_model(initialise=not saved)
    for path, progress in saved:
        _check_same_run(experiment, progress, path)
    if not any(progress.scorer for _, progress in saved):  # A resumed run must freeze the same.
        fine_tune(experiment, network)
    for path, progress in saved:
        experiment.origin.lineage = progress.lineage[:-1]
        load_weights(network, progress.state_dict, path)
        experiment.inherited.extend(progress.clips)
        return network, progress
    check_effects(experiment, network)
    if cfg.get('load_from'):
        start = Checkpoint.load(cfg.load_from)
        check_unseen(experiment, start, cfg.load_from)
        check_network(experiment, start, cfg.load_from, ignore=['head'])
        load_weights(network, start.state_dict, cfg.load_from)
        experiment.inherited.extend(start.clips)
        experiment.origin.lineage = lineage_of(start)
    if cfg.get('official_weights'):
        _load_official(network, cfg.official_weights, len(experiment.data.known))
    return network, None


@escaping_stdout()
def train(cfg: Config, resume: bool = False, launcher: str = 'none') -> Path:
    """Train, fit the scorer on the training clips, and return the path of ``final.pth``.

    With ``resume``, go on from what the work folder holds, if anything. Without it, earlier
    checkpoints there move into a folder of their own.
    """
    return run(resolve(cfg), resume, launcher)


def run(experiment: Experiment, resume: bool = False, launcher: str = 'none') -> Path:
    """``train``, for a config that is resolved already: perhaps with a data set of the caller's."""
    keep_freed_memory()
    network, progress = set_up(experiment, resume, dist.get_world_size())
    work_dir = work_dir_of(experiment.cfg)
    if progress is not None and progress.scorer:
        print(f'{work_dir / FINAL} is finished already.')
        return work_dir / FINAL
    with (
        naming_a_full_disk(work_dir),
        _claimed(work_dir, resume),
        DefaultScope.overwrite_default_scope('mmengine'),
    ):
        for stage in range(progress.stage if progress else 0, network.stages):
            with closing(
                Runner(experiment, network, work_dir, launcher, progress, stage)
            ) as runner:
                runner.train()
                if stage + 1 == network.stages:
                    _finish(runner, work_dir)
                else:  # A copy is free of the hooks that DDP has left on the parameters.
                    network, progress = copy.deepcopy(network), None
    return work_dir / FINAL


def _finish(runner: Runner, work_dir: Path) -> None:
    experiment = runner.experiment
    settings = plain(experiment.cfg.scorer)
    scorer = experiment.build_scorer(settings)
    outputs = OutputCache(experiment, runner.network, scorer.requires)
    fit_scorer(scorer, outputs)
    runner.checkpoint(
        epoch=runner.epoch,
        scorer=without_rule(settings),
        scorer_state=scorer.state_dict(),
        threshold=threshold_of(scorer, settings, outputs),
    ).save(work_dir / FINAL)
    if dist.is_main_process():
        (work_dir / LAST).unlink(missing_ok=True)
    runner.logger.info(f'Saved {work_dir / FINAL}')


@contextmanager
def _claimed(work_dir: Path, resume: bool) -> Iterator[None]:
    """Have the work folder to this run alone."""
    if not dist.is_main_process():
        yield
        return
    work_dir.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work_dir / '.lock').acquire(timeout=0)
    except Timeout:
        raise InputError(
            f'Another process is training in {work_dir}. Stop it, or choose another --work-dir.'
        ) from None
    with lock:
        for partial in work_dir.glob('.*.pth.*.partial'):
            partial.unlink()
        earlier = [path for pattern in RESULTS for path in work_dir.glob(pattern)]
        if earlier and not resume:
            kept = tempfile.mkdtemp(prefix=time.strftime('previous-%Y%m%d_%H%M%S-'), dir=work_dir)
            for path in [*earlier, *work_dir.glob('config.json')]:
                path.replace(Path(kept, path.name))
            print(f"The earlier run's checkpoint is now in {kept}.")
        yield


def _identity(training: dict[str, Any], digest: str) -> dict[str, Any]:
    return dict(training, clips=digest[:12])


def _check_ranks_agree(experiment: Experiment) -> None:
    ours = _identity(experiment.training, experiment.data.digest)
    for key, main, own in differences(from_main(ours), ours):
        raise InputError(
            f'{key} is {own} on rank {dist.get_rank()}, but {main} on rank 0. '
            'Give every machine the same config, options and data.'
        )


def _check_same_run(experiment: Experiment, progress: Checkpoint, path: Path) -> None:
    before = _identity(progress.training, progress.digest)
    now = _identity(experiment.training, experiment.data.digest)
    for key, stored, wanted in differences(before, now):
        raise InputError(
            f'{path} is from another run: {key} was {stored} and is now {wanted}. '
            'Resume with the same config, options and data, or start afresh without --resume.'
        )


@torch.no_grad()
def _load_official(network: MultiStream, paths: str | list[str], classes: int) -> None:
    paths = [paths] if isinstance(paths, str) else paths
    if len(paths) != len(network.backbones):
        raise InputError(
            f'`official_weights` names {len(paths)} files, but the method has '
            f'{len(network.backbones)} streams. Give one file for each stream.'
        )
    for path, backbone, head in zip(paths, network.backbones, network.heads):
        tensors = read_tensors(path)
        try:
            weight, bias = import_official(backbone, tensors)
        except InputError as error:
            raise InputError(f'{path}: {error}') from None
        if len(weight) != classes:
            raise InputError(
                f'{path} was trained on {len(weight)} classes, but the split knows '
                f'{classes}. Weights that have seen the unknown classes cannot be '
                'tested on them: choose the split that they were trained on.'
            )
        if isinstance(head, LinearHead):
            head.fc.load_state_dict(dict(weight=weight, bias=bias))
