"""Events against true intervals."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmossar.evaluation.events import (
    INSTANT,
    Truth,
    background_minutes,
    delays,
    f1_scores,
    false_alarms,
    in_terms_of,
    match,
)
from mmossar.runtime.predictions import Event


def event(start, stop, label='wave', name='a', person=0):
    return Event(name, person, start, stop, label, 'wave', 1.0)


@pytest.mark.parametrize(
    ('found', 'hit'),
    [
        (event(10, 30, person=7), True),
        (event(10, 20, person='7'), True),
        (event(10, 30, person=(3, 7)), True),
        (event(10, 19, person=7), False),
        (event(10, 30, person=3), False),
        (event(10, 30, 'bow', person=7), False),
        (event(10, 30, None, person=7), False),
        (event(10, 30, name='b', person=7), False),
    ],
)
def test_a_hit_has_the_recording_person_label_and_overlap_of_its_truth(found, hit):
    assert match([found], [Truth('a', 10, 30, 'wave', 7)]) == ({0: 0} if hit else {})


def test_a_label_that_the_model_lacks_is_an_unknown_event():
    labels = 'Wave', 'wave', 'bow', 'kick'
    truths = [Truth('a', 20 * at, 20 * at + 10, label) for at, label in enumerate(labels)]
    events = [event(0, 10), event(1, 10), event(40, 50, None), event(60, 70)]

    scores = f1_scores(events, in_terms_of(['wave'], truths))

    assert scores == dict(
        known=dict(hits=1, found=3, true=2, precision=100 / 3, recall=50, f1=40),
        unknown=dict(hits=1, found=1, true=2, precision=100, recall=50, f1=200 / 3),
    )
    assert f1_scores([], [])['known']['f1'] is None


def test_a_hit_holds_exactly_one_instant():
    truths = [Truth('a', at, at + 1, 'wave') for at in (5, 15, 25, 35)]
    events = [event(0, 10), event(10, 30), event(30, 35), event(4, 7)]

    assert match(events, truths, INSTANT) == {3: 0}
    assert false_alarms(events, truths) == [events[2]]


def test_false_alarms_are_known_events_in_each_persons_background():
    truths = [Truth('a', 0, 300, 'wave', 0), Truth('a', 200, 600, None, 0)]
    truths += [Truth('a', 900, 1200, 'wave', 1)]
    alarms = [event(590, 700), event(0, 300, person=1), event(0, 9, name='b')]
    others = [event(0, 300, 'bow'), event(400, 500), event(700, 800, None)]

    assert false_alarms(alarms + others, truths) == alarms
    assert background_minutes(truths, dict(a=(1200, 10), b=(900, 30))) == 1 + 1.5 + 0.5


def test_the_delay_runs_from_the_end_of_the_truth():
    truths = [Truth('a', 0, 10, 'wave'), Truth('a', 20, 30, None)]

    assert delays([event(0, 8), event(20, 30, None), event(50, 60)], [14, 33, 61], truths) == {0: 4}


spans = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20)), max_size=8)


@given(spans, spans, st.sampled_from([0.1, 0.5, 0.75]))
def test_matching_is_one_to_one_and_leaves_no_pair_unmatched(found, true, overlap):
    events = [event(start, start + length) for start, length in found]
    truths = [Truth('a', start, start + length, 'wave') for start, length in true]

    hits = match(events, truths, overlap)

    assert len({*hits.values()}) == len(hits)
    for index, each in enumerate(events):
        for row, truth in enumerate(truths):
            one, other = {*range(each.start, each.stop)}, {*range(truth.start, truth.stop)}
            if len(one & other) / len(one | other) >= overlap:
                assert index in hits or row in hits.values()
            else:
                assert hits.get(index) != row
