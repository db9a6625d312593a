"""mmengine's validation loop on the held-out clips, and the record that it leaves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmengine.runner
import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from mmengine import dist
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.hooks import CheckpointHook
from mmengine.registry import METRICS

from mmossar.engine.checkpoint import FINAL
from mmossar.engine.checks import as_list
from mmossar.engine.monitors import check_monitored, metric_name
from mmossar.engine.resolve import without_rule
from mmossar.engine.scoring import OutputCache, choose_scorers, fit_scorer, judge
from mmossar.evaluation import open_set_metrics
from mmossar.utils.errors import InputError
from mmossar.utils.files import write_json

RECORD = 'validation.json'


class Validation(msgspec.Struct):
    """What a run's validations found.

    Attributes:
        epoch: The epoch that ``save_best`` chose, or else the last.
        checkpoint: That epoch's file, from the work folder.
        metrics: That epoch's metrics. Those of further scorers are named as in 'KNN/auroc'.
        stand_ins: The known classes that stood in for unknown ones.
        history: Each validation's ``epoch`` and metrics.
    """

    epoch: int
    checkpoint: str
    metrics: dict[str, float]
    stand_ins: list[Any]
    history: list[dict[str, int | float]]


def read_validation(work_dir: str | Path) -> Validation:
    """Read what a run with ``val_cfg`` has left in its work folder."""
    path = Path(work_dir, RECORD)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Validation)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise InputError(f'{path}: {error}. Train with `val_cfg = dict()` to get it.') from None


@METRICS.register_module()
class OpenSetMetric(BaseMetric):
    """Every registered metric of every scorer, and the known clips' cross-entropy as ``loss``."""

    default_prefix = ''

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += [(int(s['gt_label']), s['loss'], s['verdicts']) for s in data_samples]

    def compute_metrics(self, results: list) -> dict[str, float]:
        labels, losses, verdicts = zip(*results)
        found = {}
        for rank, scorer in enumerate(verdicts[0]):
            classes, scores, thresholds = zip(*(each[scorer] for each in verdicts))
            for name, value in open_set_metrics(labels, classes, scores, thresholds[0]).items():
                if value is not None:
                    found[metric_name(name, scorer, rank)] = value
        return found | dict(loss=float(np.mean(losses, where=np.array(labels) >= 0)))


class Whole(list):
    """A loader of one batch, since every rank scores all the clips, as in testing."""

    @property
    def dataset(self) -> Any:
        return self[0]


class ValLoop(mmengine.runner.ValLoop):
    """Score the network as ``mmossar test`` would if training ended now.

    Attributes:
        history: Each validation's ``epoch`` and metrics.
        validated: The parts of a checkpoint of the network last validated, with its scorer.
    """

    def __init__(self, runner: Any) -> None:
        experiment = runner.experiment
        others = [m for m in as_list(runner.cfg.get('val_evaluator')) if not _is_ours(m)]
        evaluator = Evaluator([OpenSetMetric(), *others])
        for metric in evaluator.metrics:  # 'cpu' needs a folder that all machines share.
            metric.collect_device = 'gpu'
        super().__init__(runner, Whole([experiment.data.val]), evaluator)
        self.scorers = choose_scorers(experiment, experiment.val_scorers)
        self.history: list[dict[str, Any]] = []
        self.validated: dict[str, Any] = {}

    def run(self) -> dict[str, Any]:
        runner = self.runner
        self.network = runner.finished_network()
        runner.message_hub.log_scalars.pop('val/loss', None)  # The log would average the epochs'.
        runner.call_hook('before_val')
        runner.call_hook('before_val_epoch')
        self.run_iter(0, self.dataloader.dataset)
        metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
        check_monitored(runner.cfg, metrics)
        numbers = {k: float(v) for k, v in metrics.items() if np.ndim(v) == 0 and np.isfinite(v)}
        self.history.append(dict(numbers, epoch=runner.epoch))
        runner.call_hook('after_val_epoch', metrics=metrics)
        self.record()
        runner.call_hook('after_val')
        return metrics

    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook('before_val_iter', batch_idx=idx, data_batch=data_batch)
        samples = self._samples()[dist.get_rank() :: dist.get_world_size()]
        self.evaluator.process(samples, data_batch)
        self.runner.call_hook(
            'after_val_iter', batch_idx=idx, data_batch=data_batch, outputs=samples
        )

    @dist.master_only
    def record(self) -> None:
        chosen, path = self._chosen()
        found = Validation(
            chosen['epoch'],
            path,
            {name: value for name, value in chosen.items() if name != 'epoch'},
            self.runner.experiment.data.stand_ins,
            self.history,
        )
        write_json(Path(self.runner.work_dir, RECORD), msgspec.to_builtins(found))

    def _chosen(self) -> tuple[dict[str, Any], str]:
        for hook in self.runner.hooks:
            if isinstance(hook, CheckpointHook) and hook.save_best:
                name, kept = hook.key_indicators[0], self.runner.kept_checkpoints()
                own = f'_{name}' * (len(hook.key_indicators) > 1)
                for each in self.history:
                    if name in each and each[name] == kept.get(f'best_score{own}'):
                        return each, kept[f'best_ckpt{own}']
        return self.history[-1], FINAL

    def _samples(self) -> list[dict[str, Any]]:
        """One dict for each clip, with the keys of MMAction2's data samples."""
        experiment, verdicts = self.runner.experiment, {}
        scorers = {name: experiment.build_scorer(each) for name, each in self.scorers.items()}
        wanted = {need for scorer in scorers.values() for need in scorer.requires}
        cache = OutputCache(experiment, self.network, wanted)
        for name, settings in self.scorers.items():
            scorer = scorers.pop(name)
            fit_scorer(scorer, cache)
            verdicts[name] = judge(scorer, settings, cache, 'val', f'epoch {self.runner.epoch}')
            if len(verdicts) == 1:
                self.validated = dict(
                    state_dict=self.network.state_dict(),
                    scorer=without_rule(settings),
                    scorer_state=scorer.state_dict(),
                    threshold=verdicts[name].threshold,
                )
        own, logits = next(iter(verdicts.values())), cache['val'].logits.mean(1).float().cpu()
        labels, classes = torch.tensor(own.labels), torch.tensor(own.classes)
        losses = F.cross_entropy(logits, labels.clamp(min=0), reduction='none').tolist()
        return [
            dict(
                gt_label=labels[[n]],
                pred_label=classes[[n]],
                pred_score=logits[n].softmax(0),
                familiarity=float(own.scores[n]),
                loss=losses[n],
                verdicts={k: (v.classes[n], v.scores[n], v.threshold) for k, v in verdicts.items()},
            )
            for n in range(len(labels))
        ]


def _is_ours(metric: Mapping[str, Any]) -> bool:
    return METRICS.get(metric['type']) is OpenSetMetric
