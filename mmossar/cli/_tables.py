"""Metrics as the terminal shows them."""

from collections.abc import Mapping
from typing import Any


def metrics_table(verdicts: Mapping[str, Any]) -> str:
    """Rank scorers' ``Verdicts`` by HOS, or with no threshold by O-AUROC."""
    from mmossar.evaluation import open_set_metrics
    from mmossar.evaluation.titles import registered_metrics

    rows = {name: open_set_metrics(*each) for name, each in verdicts.items()}
    labels = next(iter(verdicts.values()))[0]
    width = max(map(len, rows))
    titles = {
        m.name: m.title for m in registered_metrics() if any(m.name in r for r in rows.values())
    }
    lines = [
        f'{(labels >= 0).sum():,} known and {(labels < 0).sum():,} unknown test clips, in per cent',
        ' ' * width + ''.join(f'{title:>10}' for title in titles.values()),
    ]
    for name in sorted(rows, key=lambda name: -(rows[name].get('hos', rows[name]['auroc']) or 0)):
        cells = (
            'undefined' if value is None else f'{value:.2f}'
            for value in map(rows[name].get, titles)
        )
        lines.append(f'{name:<{width}}' + ''.join(f'{cell:>10}' for cell in cells))
    return '\n'.join(lines)
