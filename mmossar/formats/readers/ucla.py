"""Northwestern-UCLA (Wang et al., CVPR 2014), in the ``all_sqe`` files that CTR-GCN reads."""

from collections.abc import Iterator

import msgspec

from mmossar.formats.reader import Reader
from mmossar.formats.readers.utd import one_person
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.poses.clip import subsets_of
from mmossar.poses.recording import Recording, as_recorded
from mmossar.utils.registry import READERS

ACTIONS = (1, 2, 3, 4, 5, 6, 8, 9, 11, 12)


class _File(msgspec.Struct):
    skeletons: list[list[list[float | None]]]


@READERS.register_module()
class UCLA(Reader):
    """NW-UCLA's JSON files. Its copied clips and its one-frame clips join no subset."""

    pattern = r'a(\d+)_s(\d+)_e(\d+)_v(\d+)\.json'
    example = 'a01_s01_e00_v01.json'

    def read(self, file: File) -> Iterator[Recording]:
        action, subject, trial, camera = map(int, self.groups(file))
        if action not in ACTIONS:
            raise ValueError(f'its name has action {action}, and the actions are {ACTIONS}')
        poses = one_person(parse_json(file.content(), _File).skeletons)
        # For these two actions, camera 2's files repeat camera 3's, which are the test clips.
        unfit = (action in (2, 3) and camera == 2) or poses.shape[1] == 1
        yield Recording(
            f'a{action:02}_s{subject:02}_e{trial:02}_v{camera:02}',
            poses,
            label=ACTIONS.index(action),
            subject=subject,
            view=camera,
            subsets=() if unfit else subsets_of(xsub=subject % 2 == 1, xview_dedup=camera != 3),
            layout='kinect20',
            rule=as_recorded,
        )
