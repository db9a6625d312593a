"""Metrics as the terminal shows them."""

from collections.abc import Mapping
from typing import Any


def metrics_table(results: Mapping[str, Any], kind: str = 'test') -> str:
    """Tabulate each scorer's labels, classes, scores and threshold, the best scorer first."""
    from mmossar.evaluation import open_set_metrics
    from mmossar.evaluation.catalogue import registered_metrics, reported_metrics

    rows = {name: open_set_metrics(*each) for name, each in results.items()}
    metrics = reported_metrics([threshold is not None for *_, threshold in results.values()])
    lead, columns = metrics[0], [each for each in registered_metrics() if each in metrics]
    labels, width = next(iter(results.values()))[0], max(map(len, rows))
    lines = [
        f'{(labels >= 0).sum():,} known and {(labels < 0).sum():,} unknown {kind} clips, '
        'in per cent',
        ' ' * width + ''.join(f'{metric.title:>10}' for metric in columns),
    ]
    for name in sorted(rows, key=lambda name: -lead.sign * (rows[name][lead.name] or 0)):
        values = (rows[name].get(metric.name) for metric in columns)
        cells = ('undefined' if value is None else f'{value:.2f}' for value in values)
        lines.append(f'{name:<{width}}' + ''.join(f'{cell:>10}' for cell in cells))
    return '\n'.join(lines)
