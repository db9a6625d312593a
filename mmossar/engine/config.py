"""Find configs and fragments, and read them with the user's overrides."""

import copy
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

import mmossar
from mmossar.utils.errors import InputError
from mmossar.utils.files import DiskFull, naming_a_full_disk

_PACKAGE = Path(mmossar.__file__).parent
SHIPPED = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'

# What decides the trained weights, and what only decides how the run goes or is scored.
TRAINING_KEYS = (
    *('data', 'backbone', 'method', 'transforms', 'condition', 'randomness', 'batch_size', 'amp'),
    *('train_cfg', 'optim_wrapper', 'param_scheduler', 'custom_hooks'),
    *('load_from', 'official_weights'),
)
OTHER_KEYS = (
    *('val_cfg', 'val_evaluator'),  # What they decide of the weights is among the data's facts.
    *('scorer', 'work_dir', 'custom_imports', 'env_cfg', 'compile', 'cuda_graphs'),
    *('default_hooks', 'log_level', 'log_processor', 'visualizer'),
    *(
        'default_backbone',
        'default_schedule',
        'shrink_scores',
        'network_variance',
        'few_shot',
        'no_body',
        'every_second',
        'steps_per_clip',
    ),
)


def shipped(folder: str = '') -> list[str]:
    """The names of the configs in one folder of the shipped ones."""
    return sorted(path.stem for path in (SHIPPED / folder).glob('*.py'))


def read(name: str | Path, folder: str = '') -> Config:
    """Read a config file, or the shipped one of that name in ``folder``.

    A file can start from shipped fragments with no path to them, as in
    ``fragments = dict(datasets='utd', schedules='short')``.
    """
    path = Path(name)
    if not path.is_file() and path.parent == Path():
        path = SHIPPED / folder / f'{path.stem}.py'
    if not path.is_file():
        raise InputError(
            f'{name}: no such config. Give a file, or one of: {", ".join(shipped(folder))}.'
        )
    try:
        with naming_a_full_disk(Path(tempfile.gettempdir())):  # mmengine runs a copy made there.
            cfg = Config.fromfile(path, format_python_code=False)
    except DiskFull:
        raise
    except Exception as error:  # A config is the user's own program: any fault in it is theirs.
        cause = error.__cause__ or error
        raise InputError(
            f'{path}: {type(cause).__name__}: {cause}. Mend the config; a module in its '
            '`custom_imports` must be installed or on PYTHONPATH.'
        ) from error
    idle = [k for k in cfg if k[0] != '_' and k not in (*TRAINING_KEYS, *OTHER_KEYS, 'fragments')]
    if idle and folder != 'grids':
        print(
            f'{path}: mmossar does not read {", ".join(idle)}. Start a mere variable with _. '
            f'The settings are: {", ".join(TRAINING_KEYS + OTHER_KEYS)}.',
            file=sys.stderr,
        )
    if 'fragments' not in cfg:
        return cfg
    base = compose(**cfg.pop('fragments'))
    base.merge_from_dict(cfg.to_dict())
    return Config(base.to_dict(), filename=str(path), format_python_code=False)


def fragment(kind: str, name: str) -> Config:
    """Read a fragment, such as ``fragment('backbones', 'ctrgcn')``. A path works too."""
    if not shipped(f'_base_/{kind}'):
        kinds = sorted(path.name for path in SHIPPED.glob('_base_/[a-z]*/'))
        raise InputError(f'{kind!r} is not a kind of fragment. Choose from: {", ".join(kinds)}.')
    return read(name, f'_base_/{kind}')


def override(cfg: Config, options: Mapping[str, Any]) -> Config:
    """Copy a config with dotted ``options`` merged in, as ``--cfg-options`` gives them."""
    keys = (*TRAINING_KEYS, *OTHER_KEYS, *cfg)
    cfg = copy.deepcopy(cfg)
    for key, value in options.items():
        if key.split('.')[0] not in keys:
            raise InputError(
                f'The option {key} would change nothing. An option starts with one of: '
                f'{", ".join(sorted(set(keys)))}.'
            )
        try:
            cfg.merge_from_dict({key: copy.deepcopy(value)})
        except (KeyError, TypeError) as error:
            raise InputError(f'The option {key} does not fit the config: {error}') from error
    return cfg


def compose(options: Mapping[str, Any] | None = None, /, **fragments: str) -> Config:
    """Build a config from one fragment of each kind.

    Example:
        >>> cfg = compose({'batch_size': 8}, methods='crossmax', schedules='sgd')
        >>> cfg.scorer.type, cfg.batch_size
        ('CrossMax', 8)
    """
    return join([fragment(kind, name) for kind, name in fragments.items()], options or {})


def join(parts: Sequence[Config], options: Mapping[str, Any]) -> Config:
    """Join fragments, which own their top-level keys and share ``custom_imports``."""
    merged: dict[str, Any] = {}
    imports: list[str] = []
    for part in parts:
        merged |= part.to_dict()
        named = part.get('custom_imports', {}).get('imports', [])
        imports += [named] if isinstance(named, str) else named
    merged['custom_imports'] = dict(imports=imports)
    return override(Config(merged, format_python_code=False), options)
