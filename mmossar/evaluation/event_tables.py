"""The result of ``evaluate`` on recordings as tables of text, for the terminal and the page."""

from mmossar.evaluation.tables import Result, Table, per_cent

FIGURES = 'precision', 'recall', 'f1'
INSTANTS = 'holds one middle'


def counts(result: Result) -> list[str]:
    """What was evaluated, and the notes."""
    overlap = result['overlap']
    rule = f'overlaps its truth by {overlap:g}' if overlap else 'holds exactly one true instant'
    return [
        f'{result["known_events"]:,} known and {result["unknown_events"]:,} unknown actions in '
        f'{result["recordings"]:,} recordings. A hit {rule}. '
        'Figures with no unit are per cent.',
        *result['notes'],
    ]


def headline(result: Result) -> list[tuple[str, str]]:
    """The main figures and their titles."""
    rate, minutes = result['false_alarms_per_minute'], result['background_minutes']
    unit = 'frames' if result['delay_seconds'] is None else 'seconds'
    delay, basis = result[f'delay_{unit}'], f' in {minutes:.1f} min' if minutes else ''
    return [
        (per_cent(result['f1']), 'F1 of known events'),
        (per_cent(result['unknown_f1']), 'F1 of unknown events'),
        (
            '-' if rate is None else f'{rate:.2f}',
            f'False alarms a minute of background ({result["false_alarms"]:,}{basis})',
        ),
        (per_cent(result['live_f1']), 'F1 of known events, live'),
        ('-' if delay is None else f'{delay:.2f}', f'Median delay after the end, in {unit}'),
    ]


def tables(result: Result) -> list[Table]:
    overlaps = [
        [
            f'{each["overlap"]:g}' if each['overlap'] else INSTANTS,
            *(per_cent(each['known'][key]) for key in FIGURES),
            per_cent(each['unknown']['f1']),
        ]
        for each in result['overlaps']
    ]
    classes = [
        [
            '(unknown)' if each['label'] is None else str(each['label']),
            *(f'{each[key]:,}' for key in ('true', 'found', 'hits')),
            *(per_cent(each[key]) for key in FIGURES),
        ]
        for each in result['classes']
        if each['f1'] is not None
    ]
    titles = [*map(str.title, FIGURES)]
    return [
        Table('By overlap', '<>>>>', ['Overlap', *titles, 'Unknown F1'], overlaps),
        Table('Classes', '<>>>>>>', ['Label', 'True', 'Found', 'Hits', *titles], classes),
    ]
