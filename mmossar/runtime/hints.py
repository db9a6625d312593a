"""What in a rejected clip's input may be the cause."""

from collections.abc import Sequence

from mmossar.poses.clip import Clip
from mmossar.poses.origin import origin_hint
from mmossar.poses.vertical import axes_hint
from mmossar.runtime.graph import Graph
from mmossar.runtime.manifest import Manifest
from mmossar.skeleton import Layout

SPEED = 'It is {!r} but for its speed. If it was not done faster or slower, correct its frame rate.'
MIRROR = 'Its mirror image is {!r}. If the side does not matter, fit with `mirror`.'


def likely_causes(
    graph: Graph, manifest: Manifest, layout: Layout, clips: Sequence[Clip]
) -> list[str | None]:
    """Look at each clip's axes and origin, and then try it mirrored, and with no rate."""
    if not clips:
        return []
    upright, centred = manifest['upright'] or [1.0], manifest['centred']
    found = [
        axes_hint(clip.poses, layout, upright) or origin_hint(clip.poses, layout, centred)
        for clip in clips
    ]
    open_rows = [row for row, hint in enumerate(found) if not hint]
    trials = []
    if manifest['sided'] is None and layout.pairs:
        trials += [(n, layout.mirrored(clips[n].poses), clips[n].fps, MIRROR) for n in open_rows]
    if graph.takes_rates:
        trials += [(n, clips[n].poses, None, SPEED) for n in open_rows if clips[n].fps]
    outputs = graph([each[1] for each in trials], [each[2] or 0 for each in trials])
    for (row, *_, text), output in zip(trials, outputs):
        if output.known:
            found[row] = text.format(manifest['labels'][output.nearest])
    return found
