"""Labels and groups from the names of folders."""

import collections
import itertools
import re
from collections.abc import Callable, Sequence

from mmossar.formats.sources import File
from mmossar.formats.table import plain_values
from mmossar.utils.errors import InputError

SPLITS = re.compile(
    r'(\d+|data)?[\W_]?(train(ing)?|val(id(ation)?)?|dev|eval|test(ing)?)[\W_]?(set|data|split)?',
    re.IGNORECASE,
)

Name = int | str | None


def by_folders(files: Sequence[File]) -> dict[File, tuple[Name, Name]]:
    """Each file's label and group: its first two folders below those that all files share."""
    paths = [list(file.folders) for file in files]
    zipped = all(file.member for file in files)  # An archive often wraps its folders in another.
    while len({tuple(path[:1]) for path in paths}) == 1 and paths[0]:
        paths = [path[1:] for path in paths]
        if not zipped:
            break
    if _in_folders_of_their_own(files, paths):
        paths = [
            path[:-1] if len(path) > 1 and _is_anonymous(file) else path
            for file, path in zip(files, paths)
        ]
    pairs = [(*path, '', '')[:2] for path in paths]
    labels, groups = (plain_values(pair[at] for pair in pairs) for at in (0, 1))
    return {file: (labels[label], groups[group]) for file, (label, group) in zip(files, pairs)}


def labels_for_model(
    labels: list[Name],
    folders: list[Name],
    files: Sequence[File],
    is_folder: bool,
    is_class: Callable[[Name], bool],
) -> list[Name]:
    """Each clip's label in data that tests a model, and so may hold a single class.

    They are the first of these to name one of its classes: the ``labels`` as read, the clips'
    ``folders``, or a folder that holds all the files. Failing that, unlabelled clips take the name
    of that folder if the user gave it (``is_folder``), and not just a file in it.
    """
    levels = zip(*(file.folders for file in files))
    shared = [names[0] for names in itertools.takewhile(lambda each: len({*each}) == 1, levels)]
    lone: list[list[Name]] = [[name] * len(labels) for name in reversed(shared)]
    for each in labels, folders, *lone:
        if any(map(is_class, {*each})):
            return each
    return lone[0] if lone and is_folder and {*labels} == {None} else labels


def _is_anonymous(file: File) -> bool:
    """Whether a tool, not a person, named the file, so that its folder names the clip."""
    return bool(file.parts) or file.name.lower().startswith('alphapose-results')


def _in_folders_of_their_own(files: Sequence[File], paths: list[list[str]]) -> bool:
    counts = collections.Counter(map(tuple, paths))
    pairs = zip(files, map(tuple, paths))
    return all(counts[path] == 1 for file, path in pairs if _is_anonymous(file) and path[1:])


def check_classes(source: str, labels: set[Name]) -> None:
    """Refuse folders that part training from testing where classes should be."""
    found = sorted(str(label) for label in labels - {None})
    if len(found) > 1 and all(map(SPLITS.fullmatch, found)):
        raise InputError(
            f'{source} has the folders {", ".join(found)} where classes are expected. '
            'Give the one that holds the training classes.'
        )
