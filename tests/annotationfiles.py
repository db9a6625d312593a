"""The same three actions, at 10 frames a second, as each annotation tool saves or exports them."""

import csv
import io
import json

ACTIONS = [(10, 35, 'wave'), (35, 50, 'sit down'), (82, 100, 'wave')]
FRAMES, FPS = 120, 10
SECONDS = [(start / FPS, stop / FPS, label) for start, stop, label in ACTIONS]
PER_FRAME = [
    next((label for start, stop, label in ACTIONS if start <= frame < stop), '')
    for frame in range(FRAMES)
]


def table(rows, delimiter=','):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def eaf(tiers=None, media='my%20take.mp4', origin=0):
    """``tiers`` maps each name and participant to its annotations in seconds."""
    slots, body = [], ''
    for (name, person), spans in (tiers or {('action', 'ann'): SECONDS}).items():
        body += f'<TIER TIER_ID="{name}" PARTICIPANT="{person}" LINGUISTIC_TYPE_REF="t">'
        for start, stop, label in spans:
            at = len(slots)
            slots += [round(1000 * time) - origin for time in (start, stop)]
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{at}" TIME_SLOT_REF1="ts{at}" '
                f'TIME_SLOT_REF2="ts{at + 1}"><ANNOTATION_VALUE>{label}</ANNOTATION_VALUE>'
                '</ALIGNABLE_ANNOTATION></ANNOTATION>'
            )
        body += '</TIER>'
    times = (f'<TIME_SLOT TIME_SLOT_ID="ts{at}" TIME_VALUE="{ms}"/>' for at, ms in enumerate(slots))
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT FORMAT="3.0"><HEADER>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/sound.wav" MIME_TYPE="audio/x-wav"/>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/videos/{media}" MIME_TYPE="video/mp4" '
        f'TIME_ORIGIN="{origin}"/></HEADER><TIME_ORDER>{"".join(times)}</TIME_ORDER>{body}'
        '</ANNOTATION_DOCUMENT>'
    )


def dependent_eaf():
    """The values are on a tier that refers to one of bare segments."""
    references = ''.join(
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="r{at}" ANNOTATION_REF="a{2 * at}">'
        f'<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>'
        for at, (*_, label) in enumerate(SECONDS)
    )
    parent = eaf({('segments', ''): [(start, stop, '') for start, stop, _ in SECONDS]})
    return parent.replace('</TIER>', f'</TIER><TIER TIER_ID="kind">{references}</TIER>')


def clock(seconds):
    return f'00:00:{seconds:06.3f}'


def millis(seconds):
    return round(1000 * seconds)


def elan_rows(forms, before=('action', 'ann'), after=()):
    return [
        [*before, *(form(round(t, 3)) for t in (a, b, b - a) for form in forms), label, *after]
        for a, b, label in SECONDS
    ]


ELAN_TITLES = [
    f'{bound} - {form}'
    for bound in ('Begin Time', 'End Time', 'Duration')
    for form in ('hh:mm:ss.ms', 'ss.msec')
]
STATES = [
    (time, label, status)
    for start, stop, label in SECONDS
    for time, status in ((start, 'START'), (stop, 'STOP'))
]


def boris_project(events=None, media=('C:/videos/my take.mp4',), offset=0):
    events = events or [[time + offset, 'ann', label, '', '', 0] for time, label, _ in STATES]
    kinds = {'wave': 'State event', 'sit down': 'State event', 'clap': 'Point event'}
    observation = {
        'file': {'1': media, '2': ['side.mp4']},
        'type': 'MEDIA',
        'time offset': offset,
        'events': events,
        'media_info': {'length': dict.fromkeys(media, FRAMES / FPS)},
    }
    return json.dumps(
        dict(
            behaviors_conf={at: dict(code=code, type=kinds[code]) for at, code in enumerate(kinds)},
            observations={'one': observation, 'not begun': {'file': [], 'events': []}},
        )
    )


def boris_export(titles, rows):
    facts = {
        'Observation id': 'one',
        'Observation type': 'Media file',
        'Source': 'player #1:/videos/my take.mp4|player #2:/videos/side.mp4',
        'Time offset (s)': 0.0,
        'Media duration (s)': '12.000|12.000',
        **dict.fromkeys(['Observation duration', 'FPS', 'age', 'weight', 'Image index'], 12),
        'Subject': 'ann',
    }
    return table([[*facts, *titles], *([*facts.values(), *row] for row in rows)], '\t')


TIMELINE = [dict(ranges=[dict(start=a + 1, end=b)], timelinelabels=[x]) for a, b, x in ACTIONS]
AUDIO = [dict(start=a, end=b, channel=0, labels=[x]) for a, b, x in SECONDS]
SERIES = [dict(start=a, end=b - 1, instant=False, timeserieslabels=[x]) for a, b, x in ACTIONS]
UPLOAD = '/data/upload/1/0a1b2c3d-my_take.mp4'


def label_studio(values, **data):
    def annotation(own, day, **facts):
        result = [dict(from_name='action', to_name='video', value=value) for value in own]
        return dict(result=result, updated_at=f'2025-01-0{day}T00:00:00Z', **facts)

    annotations = [
        annotation(values, 2),
        annotation(values[:1], 1),
        annotation([], 3, was_cancelled=True),
    ]
    tasks = [dict(annotations=annotations, data=data), dict(annotations=[], data=dict(v='b.mp4'))]
    return json.dumps(tasks)


FLAT = dict(annotator='a@b.org', annotation_id=1, lead_time=3.5, video=UPLOAD)
FILES = {
    'ELAN': ('session.eaf', eaf()),
    'ELAN, with an offset': ('session.eaf', eaf(origin=500)),
    'ELAN, by its own name': ('elan/my take.eaf', eaf(media='lost.mp4')),
    'ELAN, a dependent tier': ('session.eaf', dependent_eaf()),
    'ELAN, a tier for each action': (
        'session.eaf',
        eaf({(x, ''): [(a, b, '') for a, b, y in SECONDS if x == y] for *_, x in SECONDS}),
    ),
    'ELAN text': ('my take.txt', table(elan_rows([clock, float]), '\t')),
    'ELAN text in milliseconds': ('my take.txt', table(elan_rows([millis], ['action', '']), '\t')),
    'ELAN text of many files': (
        'all.txt',
        table(elan_rows([float], ['action'], ['my take.eaf', 'C:/my take.eaf']), '\t'),
    ),
    'ELAN text below its media': (
        'all.txt',
        '"#file:///C:/my take.mp4 -- offset: 0"\n' + table(elan_rows([clock]), '\t'),
    ),
    'ELAN columns': (
        'my take.csv',
        table([[*ELAN_TITLES, 'gesture'], *elan_rows([clock, float], ())]),
    ),
    'BORIS': ('study.boris', boris_project()),
    'BORIS, with an offset': ('study.boris', boris_project(offset=100)),
    'BORIS aggregated': (
        'export.tsv',
        boris_export(
            ['Behavior', 'Behavior type', 'Start (s)', 'Stop (s)'],
            ([label, 'STATE', start, stop] for start, stop, label in SECONDS),
        ),
    ),
    'BORIS with commas': (
        'one.csv',
        boris_export(['Time', 'Behavior', 'Behavior type'], STATES).replace('\t', ','),
    ),
    'BORIS tabular': ('one.tsv', boris_export(['Time', 'Behavior', 'Behavior type'], STATES)),
    'BORIS 7 tabular': (
        'one.csv',
        table(
            [
                ['Observation id', 'one'],
                ['Time offset (s)', 2],
                ['Time', 'Media file path', 'Subject', 'Behavior', 'Status'],
                *([time + 2, 'my take.mp4', '', *rest] for time, *rest in STATES),
            ]
        ),
    ),
    'Label Studio': ('project-1.json', label_studio(TIMELINE, video=UPLOAD)),
    'Label Studio, at another rate': (
        'project-1.json',
        label_studio(
            [
                dict(ranges=[dict(start=3 * a + 1, end=3 * b)], timelinelabels=[x])
                for a, b, x in ACTIONS
            ],
            video='s3://bucket/my%20take.mp4?signature=1',
            fps=3 * FPS,
        ),
    ),
    'Label Studio audio': (
        'project-1.json',
        label_studio(AUDIO, audio='/data/local-files/?d=videos/my%20take.mp4'),
    ),
    'Label Studio time series': ('project-1.json', label_studio(SERIES, csv='my take.npy')),
    'Label Studio JSON-MIN': ('project-1.json', json.dumps([FLAT | dict(action=TIMELINE)])),
    'Label Studio CSV': (
        'project-1.csv',
        table([[*FLAT, 'action'], [*FLAT.values(), json.dumps(TIMELINE)]]),
    ),
    'a table': (
        'list.csv',
        table([['start', 'stop', 'label', 'file'], *([*at, 'my take'] for at in ACTIONS)]),
    ),
    'a table of one recording': ('my take.csv', table([['start_s', 'end_s', 'label'], *SECONDS])),
    'one with no header': ('my take_labels.txt', table(SECONDS, '\t')),
    'a line for each frame': ('labels/my take.txt', '\n'.join(PER_FRAME) + '\n'),
    'named background': ('my take.txt', '\n'.join(['label', *(x or 'SIL' for x in PER_FRAME)])),
    'numbered frames': ('my take.csv', table([['frame', 'label'], *enumerate(PER_FRAME, 1)])),
    'times': (
        'my take.csv',
        table([['action', 'time'], *((x, at / FPS) for at, x in enumerate(PER_FRAME))]),
    ),
}
