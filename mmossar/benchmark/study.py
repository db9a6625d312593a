"""A study's settings, as a grid file gives them, and the points of its config keys."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from mmossar.benchmark.results import OWN
from mmossar.engine.resolve import plain
from mmossar.registry import SCORERS
from mmossar.utils.errors import InputError

STANDARD = 'standard'
AXES = 'datasets', 'protocols', 'splits', 'conditions', 'backbones', 'methods', 'scorers', 'seeds'
MAX_POINTS = 1000

Options = dict[str, Any]
Space = dict[str, Any] | list[dict[str, Any]]  # The product of a dict's lists, or a union of those.


class Study(msgspec.Struct, forbid_unknown_fields=True):
    """A product of some axes. A fragment is a shipped name, or a path from the grid file.

    Attributes:
        protocols, splits, seeds: None stands for the fragments' own.
        scorers: Registered names, 'own' for the method's, or 'all' for every one that fits it.
        options: Dotted overrides for every cell, as ``--cfg-options`` gives them.
        vary: Values of dotted keys. Each point is a cell.
        sweep: Values of dotted keys. A cell takes the point with the best ``choose`` on validation.
        validation: The ``val_cfg`` of a sweep's trials.
        options_for, vary_for, sweep_for: Further ones, by the fragment or scorer that they go with.
        schedule_for: Another schedule, by the name of the method that it goes with.
        far: Data fragments whose actions, but for ``far_without``, are tested as unknown too.
    """

    datasets: Sequence[str]
    backbones: Sequence[str]
    methods: Sequence[str]
    schedule: str
    protocols: Sequence[str | None] = (None,)
    splits: Sequence[str | int | None] = (None,)
    conditions: Sequence[str] = (STANDARD,)
    scorers: Sequence[str] = (OWN,)
    seeds: Sequence[int | None] = (None,)
    options: Options = {}
    options_for: dict[str, Options] = {}
    schedule_for: dict[str, str] = {}
    vary: Space = {}
    vary_for: dict[str, Space] = {}
    sweep: Space = {}
    sweep_for: dict[str, Space] = {}
    choose: str = 'oscr'
    validation: Options = {}
    far: Sequence[str] = ()
    far_without: Sequence[str] = ()

    def __post_init__(self) -> None:
        parts = *self.datasets, *self.backbones, *self.methods, *self.conditions, self.schedule
        every = 'all' in self.scorers
        scorers = SCORERS.names() if every else map(SCORERS.name_of, set(self.scorers) - {OWN})
        used = {*(Path(part).stem for part in parts), *scorers}
        for setting in 'options_for', 'vary_for', 'sweep_for', 'schedule_for':
            names = {Path(m).stem for m in self.methods} if setting == 'schedule_for' else used
            if unused := sorted(set(getattr(self, setting)) - names):
                raise InputError(f'`{setting}` names {unused[0]}, which this study does not use')
        if (self.validation or self.choose != 'oscr') and not (self.sweep or self.sweep_for):
            raise InputError('`choose` and `validation` are for a `sweep`, and this study has none')

    @classmethod
    def of(cls, settings: Any) -> 'Study':
        """Validate a study's settings. An axis may be a single value."""
        try:
            settings = msgspec.convert(settings, Options)
            for axis in settings.keys() & {*AXES, 'far', 'far_without'}:
                if isinstance(value := settings[axis], str | int | range):
                    settings[axis] = list(value) if isinstance(value, range) else [value]
                if axis in AXES and not settings[axis]:
                    raise InputError(f'`{axis}` is empty. List at least one.')
            return msgspec.convert(settings, cls)
        except msgspec.ValidationError as error:
            known = ', '.join(cls.__struct_fields__)
            raise InputError(f'{error}. A study has the settings: {known}.') from None

    def points(self, setting: str, fragments: Iterable[str], scorer: str) -> list[Options]:
        """The points of ``vary`` or ``sweep`` for these fragments and a scorer.

        A fragment's keys under ``scorer`` go with the method's own scorer alone. A key that is
        given twice takes the later values.
        """
        by_name = getattr(self, f'{setting}_for')
        spaces = [_products(getattr(self, setting))]
        for name in fragments:
            products = _products(by_name.get(name, {}))
            spaces.append(products if scorer == OWN else [split(each)[0] for each in products])
        spaces.append(_products(by_name.get(scorer, {})))
        merged = [
            {key: _values(setting, key, values) for axes in each for key, values in axes.items()}
            for each in itertools.product(*spaces)
        ]
        if (count := sum(math.prod(map(len, axes.values())) for axes in merged)) > MAX_POINTS:
            raise InputError(f'`{setting}` has {count:,} points. The limit is {MAX_POINTS:,}.')
        points = (
            plain(dict(zip(axes, values)))
            for axes in merged
            for values in itertools.product(*axes.values())
        )
        return list({label(point): point for point in points}.values())


def label(point: Options) -> str:
    return json.dumps(point) if point else ''


def split(options: Mapping[str, Any]) -> tuple[Options, Options]:
    """Those options that may change the training, and those that only change the scorer."""
    scoring = {key: value for key, value in options.items() if key.split('.')[0] == 'scorer'}
    return {key: value for key, value in options.items() if key not in scoring}, scoring


def _products(space: Space) -> list[Options]:
    return [space] if isinstance(space, dict) else space or [{}]


def _values(setting: str, key: str, values: Any) -> Sequence[Any]:
    if not isinstance(values, list | tuple | range) or not values:
        raise InputError(
            f'`{setting}` gives {key} the values {values!r}. Give each dotted key a list, '
            "as in {'optim_wrapper.optimizer.lr': [0.03, 0.1]}."
        )
    return values
