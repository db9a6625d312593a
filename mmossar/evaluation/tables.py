"""The result of ``evaluate`` as tables of text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mmossar.evaluation.catalogue import registered_metrics
from mmossar.utils.text import listed

MAX_CONFUSIONS = 10
RATES = dict(
    known_accepted='Known clips accepted',
    known_correct='Known clips accepted and rightly named',
    unknown_rejected='Unknown clips rejected',
)

Result = Mapping[str, Any]


class Table(NamedTuple):
    """``align`` has a ``<`` or a ``>`` for each column."""

    title: str
    align: str
    header: list[str]
    rows: list[list[str]]


def per_cent(value: float | None) -> str:
    return '-' if value is None else f'{value:.1f}'


def counts(result: Result) -> list[str]:
    """What was evaluated, what was left out, and the notes."""
    return [
        f'{result["known_clips"]:,} known and {result["unknown_clips"]:,} unknown clips, at the '
        f"model's threshold of {result['threshold']:.4g}. Figures are per cent.",
        *(
            f'Left out {len(names):,} ({reason}): {listed(names, 5)}'
            for reason, names in result['left_out'].items()
        ),
        *result['notes'],
    ]


def headline(result: Result) -> list[tuple[str, str]]:
    """The main figures and their titles."""
    return [(per_cent(result[key]), title) for key, title in RATES.items()]


def tables(result: Result) -> list[Table]:
    """The tables that have rows."""
    makers = _metrics, _classes, _confusions, _thresholds
    return [table for table in (make(result) for make in makers) if table.rows]


def _metrics(result: Result) -> Table:
    rows = [
        [metric.title, per_cent(value), metric.meaning]
        for metric in registered_metrics()
        if (value := result['metrics'].get(metric.name)) is not None
    ]
    return Table('Metrics', '<><', ['Metric', 'Value', 'Meaning'], rows)


def _classes(result: Result) -> Table:
    figures = 'correct', 'rejected', 'precision'
    rows = [
        [
            str(each['label']),
            'known' if each['known'] else 'unknown',
            f'{each["clips"]:,}',
            *(per_cent(each[key]) for key in figures),
        ]
        for each in result['classes']
        if each['clips'] or each['precision'] is not None
    ]
    return Table('Classes', '<<>>>>', ['Label', 'Kind', 'Clips', *map(str.title, figures)], rows)


def _confusions(result: Result) -> Table:
    rows = [
        [str(label), '(rejected)' if predicted is None else str(predicted), f'{clips:,}']
        for label, predicted, clips in map(dict.values, result['confusions'][:MAX_CONFUSIONS])
    ]
    return Table('Commonest confusions', '<<>', ['Label', 'Predicted', 'Clips'], rows)


def _thresholds(result: Result) -> Table:
    rows = [
        [
            f"the model's: {at:.4g}"
            if (at := each['threshold']) == result['threshold']
            else f'{at}',
            *(per_cent(each[key]) for key in RATES),
        ]
        for each in result['thresholds']
    ]
    header = ['Threshold', *(key.replace('_', ' ').capitalize() for key in RATES)]
    return Table("The threshold's trade-off", '>>>>', header, rows)
