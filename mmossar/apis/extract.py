"""Run a backbone over listed videos once, and keep its features as a clip store."""

import hashlib
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmossar.datasets.frames import evenly
from mmossar.datasets.journal import Journal
from mmossar.datasets.store import ClipStore, write_pieces
from mmossar.datasets.videos import VideoStore
from mmossar.engine.config import (
    OTHER_KEYS,
    TRAINING_KEYS,
    check_options,
    fragment,
    import_custom,
    override,
)
from mmossar.engine.features import Encoder, Features
from mmossar.formats.video.pictures import PICTURES
from mmossar.poses.clip import MAX_PEOPLE, Clip
from mmossar.utils.checks import check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.extras import MissingExtra

MAX_STEPS = 256


def extract(
    lists: str | Path,
    out: str | Path,
    backbone: str = 'resnet18',
    options: Mapping[str, Any] | None = None,
    steps: int = 12,
    views: int = 4,
    **reading: Any,
) -> ClipStore:
    """Store each listed video's features. A bad video is named, and left out.

    Nothing is computed twice: not a video in several lists, nor what a stopped run finished, nor
    an unchanged video that ``out`` already holds.

    Args:
        lists: A list of videos, or a folder of lists.
        backbone: A fragment's name or file, which ``options`` override.
        steps: How many equal parts of a video get a vector each.
        views: The plain video, and ``views - 1`` augmentations of it.
        reading: ``size``, ``crop``, ``prefix`` and ``root``, as for ``mmossar extract``.
    """
    steps = check_int_range('steps', steps, 1, MAX_STEPS)
    views = check_int_range('views', views, 1, MAX_PEOPLE)
    videos = VideoStore(lists, **reading)
    unused = {*TRAINING_KEYS, *OTHER_KEYS} - {'backbone', 'custom_imports'}
    check_options(options or {}, unused, 'Extracting reads `backbone` alone.')
    cfg = override(fragment('backbones', backbone), options or {})
    import_custom(cfg.get('custom_imports'))
    settings = cfg.to_dict().get('backbone')
    encoder = Encoder(settings or {}, videos, steps, views)
    listings = _listings(videos)
    hashes = {video: _fingerprint(videos, video, encoder.digest) for video in listings}
    kept = _kept(Path(out), {videos.names[video]: own for video, own in hashes.items()})
    choose = partial(evenly, frames=encoder.frames)

    def read(video: int) -> np.ndarray | None:
        return None if videos.names[video] in kept else videos.read(video, choose)

    def pieces(journal: Journal) -> Iterator[tuple[int, Clip]]:
        left = list(listings)[journal.done :]
        shown = tqdm(left, 'Extracting', unit=' videos', delay=1, mininterval=5, leave=False)
        results = _encoded(encoder, _prefetch(read, left))
        for piece, (video, result) in enumerate(zip(shown, results), journal.done):
            name, features, fault = videos.names[video], np.zeros(0), None
            if isinstance(result, InputError):
                shown.write(f'Left out: {result}', sys.stderr)
                fault = str(result).removeprefix(str(videos.rows[video].segment.path)).strip()
            else:
                features = kept[name].copy() if result is None else result
            for (label, subject), subsets in listings[video].items():
                yield piece, Features(name, features, label, subject, None, (*subsets,), skip=fault)
            journal.reach(piece + 1)
        kept.clear()  # It maps the old store, which Windows would then not delete.

    keys = [repr((hashes[video], dict(listing))) for video, listing in listings.items()]
    return write_pieces(out, keys, pieces, videos.layout, ' '.join(hashes.values()), 'features')


def _listings(videos: VideoStore) -> dict[int, dict[tuple, list[str]]]:
    """For each distinct video, the lists that give it each label and subject."""
    listings: dict = defaultdict(lambda: defaultdict(list))
    for subset, ids in videos.subsets.items():
        for i in ids:
            listings[videos.originals[i]][videos.labels[i], videos.subjects[i]].append(subset)
    return listings


def _fingerprint(videos: VideoStore, video: int, encoder: str) -> str:
    """A hash of all that decides a video's features."""
    path = videos.rows[video].segment.path
    state = (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
    facts = videos.names[video], state, videos.size, videos.crop, encoder, PICTURES
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _kept(out: Path, hashes: Mapping[str, str]) -> dict[str, np.ndarray]:
    """The features in an earlier store at ``out`` that still hold, by name."""
    try:
        store = ClipStore(out)
    except InputError:
        return {}
    made = set((store.origin or '').split())
    return {name: store[i] for i, name in enumerate(store.names) if hashes.get(name) in made}


def _encoded(encoder: Encoder, results: Iterator[Any]) -> Iterator[Any]:
    """Replace each video's frames by its features, a batch at a time. Pass on any other result."""
    while batch := list(itertools.islice(results, encoder.videos_at_once)):
        videos = [each for each in batch if isinstance(each, np.ndarray)]
        features = iter(encoder(videos) if videos else ())
        yield from (next(features) if isinstance(each, np.ndarray) else each for each in batch)


def _prefetch(read: Callable[[int], Any], videos: Sequence[int], count: int = 8) -> Iterator[Any]:
    """Yield what ``read`` returns or refuses, in order, decoding the next few meanwhile."""
    with ThreadPoolExecutor(count) as pool:
        jobs = [pool.submit(read, video) for video in videos[:count]]
        for later in range(count, count + len(videos)):
            jobs += [pool.submit(read, video) for video in videos[later : later + 1]]
            job = jobs.pop(0)
            fault = job.exception()
            is_bad = isinstance(fault, InputError) and not isinstance(fault, MissingExtra)
            yield fault if is_bad else job.result()
