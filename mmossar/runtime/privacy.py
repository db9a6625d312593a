"""Keep paths, clip names and group names out of the model files that users pass on."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from mmossar.poses.clips import TOO_FAR

# Any other reason is free text of a reader or of the user, which may name somebody.
REASONS = {
    'a copy of an earlier clip',
    'it has boxes but no keypoints; run a pose model, whose name ends in -pose',
    'it has no frames',
    'it has no label',
    'nobody is seen',
    TOO_FAR,
    'not read as poses',
    "on NTU's list of missing skeletons",
    'too little of a body is seen',
}
OTHER_REASON = 'another reason'
TARGET_PREFIX = 'new site: '

_ROOTED = re.compile(r'(\w+:|~\w*|\.{1,2})?[/\\]')
_SUFFIX = re.compile(
    r'([/\\].*\.\w+|\.(pth?|ckpt|safetensors|bin|onnx|np[yz]|pkl|h5|mat|json|ya?ml|csv|txt|py))$',
    re.IGNORECASE,
)


def anonymised(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return a valid manifest with its skipped clips counted, and None in place of each path."""
    kept = {key: manifest[key] for key in ('labels', 'report')}
    if 'left_out' in (report := manifest['report'] or {}):
        kept['report'] = dict(report, left_out=_counts(report['left_out']))
    return _without_paths(dict(manifest)) | kept


def _counts(left_out: Mapping[str, int | list[str]]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for reason, clips in left_out.items():
        if reason.removeprefix(TARGET_PREFIX) not in REASONS:
            reason = TARGET_PREFIX * reason.startswith(TARGET_PREFIX) + OTHER_REASON
        counts[reason] += clips if isinstance(clips, int) else len(clips)
    return dict(counts)


def _without_paths(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_paths(each) for each in value]
    if not isinstance(value, dict):
        return None if is_path(value) else value
    if {'joints', 'parents', 'name'} <= value.keys():  # A layout, perhaps named after its file.
        return dict(value, name='custom') if is_path(value['name']) else value
    return {key: _without_paths(each) for key, each in value.items()}


def is_path(value: Any) -> bool:
    r"""Whether a setting names a file or a folder.

    Example:
        >>> [is_path(each) for each in ('/data', r'C:\data', '~/data', 'ann/graph.dat', 'a.pth')]
        [True, True, True, True, True]
        >>> [is_path(each) for each in ('mmossar.LinearHead', 'joint/bone', 0.5)]
        [False, False, False]
    """
    if not isinstance(value, str):
        return False
    on_disk = os.sep in value and os.path.lexists(value)
    return bool(on_disk or _ROOTED.match(value) or _SUFFIX.search(value[-255:]))
