"""Find configs and fragments, and read them with the user's overrides."""

import copy
import re
import sys
import tempfile
import traceback
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.utils import import_modules_from_strings

import mmossar
from mmossar.utils.errors import InputError
from mmossar.utils.files import DiskFull, naming_a_full_disk

_PACKAGE = Path(mmossar.__file__).parent
SHIPPED = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'

FIT_KEYS = (
    *('default_backbone', 'default_schedule', 'shrink_scores', 'network_variance'),
    *('few_shot', 'no_body', 'every_second', 'steps_per_clip'),
)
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
    *FIT_KEYS,
)

# What mmengine's Runner reads and mmossar does not, with what to write instead.
REPLACED = dict(
    model='Set `backbone` and `method`.',
    data_preprocessor='Set `transforms`.',
    train_dataloader='Set `batch_size`, `data` and `transforms`.',
    val_dataloader="Set `val_cfg`, or a protocol's `val`.",
    test_dataloader="Set the protocol's `test`.",
    test_evaluator='`mmossar test` gives every registered metric.',
    test_cfg='`mmossar test` has one way to test.',
    optimizer='Set `optim_wrapper.optimizer`.',
    auto_scale_lr='`batch_size` is that of all ranks together. Set `optim_wrapper.optimizer.lr`.',
    resume='Pass --resume.',
    launcher='Pass --launcher.',
    default_scope="Write a scope in a part's `type`.",
    experiment_name='Set `work_dir`.',
    model_wrapper_cfg='A recognizer declares `has_idle_parameters`.',
    find_unused_parameters='A recognizer declares `has_idle_parameters`.',
)
# Those of its settings that only say what mmossar does anyway.
IMPLIED = dict(
    default_scope=(None, 'mmossar'),
    resume=(False,),
    launcher=('none',),
    test_cfg=(None, {}, dict(type='TestLoop')),
)
SCOPED = 'mmossar::'


def _base_path(base: str, filename: str, usual: Any = Config._get_cfg_path) -> tuple[str, Any]:
    """Find 'mmossar::PATH' in ``_base_``. mmengine knows the scopes of its own family alone."""
    if base.startswith(SCOPED):
        return str(SHIPPED / base.removeprefix(SCOPED)), None
    return usual(base, filename)


Config._get_cfg_path = staticmethod(_base_path)  # type: ignore[method-assign, assignment]


def shipped(folder: str = '') -> list[str]:
    """The names of the configs in one folder of the shipped ones."""
    return sorted(path.stem for path in (SHIPPED / folder).glob('*.py'))


def read(name: str | Path, folder: str = '') -> Config:
    """Read a config file, or the shipped one of that name in ``folder``.

    A file can start from shipped fragments with no path to them, as in
    ``fragments = dict(datasets='utd', schedules='short')``.
    """
    path = Path(str(name).replace(SCOPED, f'{SHIPPED}/'))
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
        raise InputError(f'{path}: {_first_cause(error)}') from error
    if folder == 'grids':
        return cfg
    names = cfg.pop('fragments', None)
    code = re.sub('#.*', '', cfg.text)
    for key in [key for key in unread(cfg) if key not in REPLACED]:
        if re.search(rf"""(?<![\w'"/]){re.escape(key)}\b(?!\s*=[^=])""", code):
            cfg.pop(key)  # It is a variable, and has done its work.
    if idle := unread(cfg):
        print(f'{path}: mmossar does not read {", ".join(idle)}.', file=sys.stderr)
    if names is None:
        return cfg
    if not isinstance(names, dict) or not all(isinstance(each, str) for each in names.values()):
        raise InputError(f"{path}: write `fragments` as in dict(datasets='utd'), one of each kind.")
    parts = []
    for kind, each in names.items():
        parts.append(fragment(kind, path.parent / each if (path.parent / each).is_file() else each))
    imports = Config(dict(custom_imports=cfg.pop('custom_imports', None) or {}))
    base = join([*parts, imports], {})
    for key, value in cfg.to_dict().items():
        _merge(base, key, value)
    return Config(base.to_dict(), filename=str(path), format_python_code=False)


def unread(cfg: Config) -> dict[str, str]:
    """The top-level keys that nothing reads, each with a message."""
    known = TRAINING_KEYS + OTHER_KEYS
    usual = f'Start a mere variable with _. The settings are: {", ".join(known)}.'
    return {
        key: f'`{key}` would change nothing. {REPLACED.get(key, usual)}'
        for key in cfg
        if key[0] != '_' and key not in known and cfg[key] not in IMPLIED.get(key, ())
    }


def import_custom(settings: Mapping[str, Any] | None) -> None:
    """Import what a config's ``custom_imports`` names."""
    try:
        import_modules_from_strings(**{'imports': None, **(settings or {})})
    except Exception as error:  # As with a config, the module is the user's own program.
        raise InputError(f'custom_imports: {_first_cause(error)}') from error


def _first_cause(error: BaseException) -> str:
    """Describe the error that began it all, which mmengine replaces with one of its own."""
    while isinstance(error, ImportError) and (cause := error.__cause__ or error.__context__):
        error = cause
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f' ({f.filename}, line {f.lineno})' for f in frames if f.name == '<module>']
    absent = isinstance(error, ModuleNotFoundError)
    remedy = 'Install it, or put it on PYTHONPATH.' if absent else 'Mend that.'
    return f'{type(error).__name__}: {error}{"".join(lines[-1:])}. {remedy}'


def fragment(kind: str, name: str | Path) -> Config:
    """Read a fragment, such as ``fragment('backbones', 'ctrgcn')``. A path works too."""
    if not shipped(f'_base_/{kind}'):
        kinds = sorted(path.name for path in SHIPPED.glob('_base_/[a-z]*/'))
        raise InputError(f'{kind!r} is not a kind of fragment. Choose from: {", ".join(kinds)}.')
    return read(name, f'_base_/{kind}')


def override(cfg: Config, options: Mapping[str, Any]) -> Config:
    """Copy a config with dotted ``options`` merged in, as ``--cfg-options`` gives them."""
    keys = *TRAINING_KEYS, *OTHER_KEYS
    cfg = copy.deepcopy(cfg)
    for key in sorted(options, key=lambda key: not key.endswith('._delete_')):
        if (first := key.split('.')[0]) not in keys:
            usual = f'An option starts with one of: {", ".join(sorted(keys))}.'
            raise InputError(f'The option {key} would change nothing. {REPLACED.get(first, usual)}')
        _merge(cfg, key, copy.deepcopy(options[key]))
    return cfg


def _merge(cfg: Config, key: str, value: Any) -> None:
    _make_room(cfg, key, value)
    try:
        cfg.merge_from_dict({key: value})
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f'{key} does not fit the config ({error}). Give a list whole, as in '
            'method.streams=[joint,bone], and a dict entry by entry.'
        ) from error


def _make_room(settings: Any, key: str, value: Any) -> None:
    """Let a dict replace what is none, and entries replace None or a flag, as mmengine won't."""
    name, _, rest = key.partition('.')
    old, whole = settings.get(name, {}), value if isinstance(value, dict) and not rest else {}
    if isinstance(old, dict):
        for inner, each in ({rest: value} if rest else whole).items():
            _make_room(old, str(inner), each)
    elif isinstance(old, bool | None) or not all(str(inner).isdigit() for inner in whole):
        settings[name] = {}


def check_options(options: Mapping[str, Any], idle: Collection[str], remedy: str) -> None:
    """Refuse the options at or under the ``idle`` keys, which a command would ignore."""
    for key in options:
        if any(f'{key}.'.startswith(f'{each}.') for each in idle):
            raise InputError(f'The option {key} would change nothing. {remedy}')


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
    imports: dict[str, Any] = dict(imports=[])
    for part in parts:
        merged |= part.to_dict()
        own = dict(part.get('custom_imports') or {})
        named = own.pop('imports', None) or []
        imports['imports'] += [named] if isinstance(named, str) else named
        imports |= own
    merged['custom_imports'] = imports
    return override(Config(merged, format_python_code=False), options)
