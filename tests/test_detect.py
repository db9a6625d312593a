"""Who did what, and when, by a hand-built model of postures, which has no segmenter."""

import numpy as np
import pytest
from postures import act, make_model, nobody

from mmossar import InputError
from mmossar.formats import Recording

ONE = np.concatenate([act(0, 40), act(7, 40), act(1, 48), nobody(30), act(1, 32)])
OTHER = np.concatenate([nobody(20), act(2, 64), act(0, 106)]) + 400


@pytest.fixture(scope='module')
def model():
    return make_model()


def outline(events):
    return sorted((event.start, event.stop, event.person, event.label) for event in events)


def live(detector, frames, **keywords):
    return [e for frame in frames for e in detector.push(frame, **keywords)] + detector.flush()


def test_a_held_posture_is_one_event_and_an_unknown_one_is_none(model):
    events = list(model.detect(ONE, fps=20))

    assert [event.label for event in events] == ['wave', 'bow', 'bow']
    bounds = [bound for event in events for bound in (event.start, event.stop)]
    assert bounds == pytest.approx([0, 40, 80, 128, 158, 190], abs=4)
    assert events[-1].seconds == (7.9, 9.5)


def test_each_person_has_the_events_that_they_have_alone_offline_and_live(model):
    both = np.stack([ONE, OTHER])
    alone = [(a, b, k, name) for k in (0, 1) for a, b, _, name in outline(model.detect(both[k]))]

    assert outline(model.detect(both)) == sorted(alone)
    assert outline(live(model.detector(), both.swapaxes(0, 1))) == sorted(alone)
    assert outline(model.detect(iter(both.swapaxes(0, 1)))) == sorted(alone)


def test_people_are_known_by_their_ids_or_else_by_where_they_stand(model):
    both, detector = np.stack([ONE, OTHER]), model.detector()
    expected, events = outline(model.detect(both)), []
    shuffled = both.copy()
    shuffled[:, 1::2] = both[::-1, 1::2]
    for time, frame in enumerate(shuffled.swapaxes(0, 1)):
        events += detector.push(frame, ids=np.array([7, 3] if time % 2 else [3, 7]))

    assert outline(events + detector.flush()) == [(a, b, 3 + 4 * k, x) for a, b, k, x in expected]
    pieces = [
        Recording('a', shuffled[:, a : a + 19], frames=np.arange(a, a + 19))
        for a in range(0, 190, 19)
    ]
    followed = outline(model.detect(iter(pieces)))
    assert followed[:-1] == expected[:-1]
    with pytest.raises(InputError, match='different id'):
        detector.push(both[:, 50], ids=[1, 1])


def test_a_model_of_two_judges_the_pairs_who_stand_together():
    four = np.stack([act(0, 40), act(1, 40) + 2000, act(0, 40, 1) + 90, act(1, 40, 1) + 2090])

    events = make_model(people=2).detect(np.concatenate([four, act(2, 40)[None] + 9000]))

    assert {e.person: e.label for e in events} == {(0, 2): 'wave', (1, 3): 'bow', 4: 'kick'}
