"""MSR Action3D (Li, Zhang and Liu, CVPR Workshops 2010), in its real-world coordinates."""

from collections.abc import Iterator

import numpy as np

from mmossar.formats.reader import Reader
from mmossar.formats.sources import File
from mmossar.poses.clip import subsets_of
from mmossar.poses.recording import Recording, as_recorded
from mmossar.utils.registry import READERS

JOINTS = 20
# Most papers leave these out, and work on the other 557 clips.
BADLY_TRACKED = {
    *('a02_s03_e02', 'a04_s03_e01', 'a07_s04_e01', 'a13_s09_e01', 'a13_s09_e02'),
    *('a13_s09_e03', 'a14_s03_e01', 'a20_s07_e01', 'a20_s07_e03', 'a20_s10_e03'),
}


@READERS.register_module()
class MSR(Reader):
    """MSR Action3D's text files, with a line of x, y, z and confidence for each joint."""

    pattern = r'a(\d+)_s(\d+)_e(\d+)_skeleton3D\.txt'
    example = 'a01_s01_e01_skeleton3D.txt'

    def read(self, file: File) -> Iterator[Recording]:
        action, subject, trial = map(int, self.groups(file))
        name = f'a{action:02}_s{subject:02}_e{trial:02}'
        trains = subject % 2 == 1
        values = _parse(file.text())
        yield Recording(
            name,
            values[..., :3],
            values[..., 3],  # It is zero for many sound joints, so the rule passes over it.
            label=action - 1,
            subject=subject,
            view=1,
            subsets=subsets_of(xsub=trains)
            + (() if name in BADLY_TRACKED else subsets_of(xsub557=trains)),
            layout='msr20',
            fps=15,
            rule=as_recorded,
        )


def _parse(text: str) -> np.ndarray:
    rows = list(filter(None, map(str.split, text.splitlines())))
    if widths := set(map(len, rows)) - {4}:
        raise ValueError(f'a line has {min(widths)} values, not x, y, z and a confidence')
    if not rows or len(rows) % JOINTS:
        raise ValueError(f'its {len(rows):,} lines do not make whole frames of {JOINTS} joints')
    return np.array(rows, np.float64).reshape(1, -1, JOINTS, 4)
