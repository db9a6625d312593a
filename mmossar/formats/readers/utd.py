"""UTD-MHAD (Chen, Jafari and Kehtarnavaz, ICIP 2015), as distributed."""

from collections.abc import Iterator

import numpy as np

from mmossar.formats.reader import Reader
from mmossar.formats.safe.matlab import read_matrix
from mmossar.formats.sources import File
from mmossar.poses.clip import Clip, one_person, sides
from mmossar.utils.registry import READERS

MAX_UNPACKED = 2**23


@READERS.register_module()
class UTD(Reader):
    """UTD-MHAD's MATLAB skeleton files."""

    pattern = r'a(\d+)_s(\d+)_t(\d+)_skeleton\.mat'
    example = 'a1_s1_t1_skeleton.mat'
    max_bytes = 2**20  # It is compressed inside. The largest real file has 32 kB.

    def read(self, file: File) -> Iterator[Clip]:
        poses = read_matrix(file.content(), 'd_skel', MAX_UNPACKED)
        action, subject, trial = map(int, self.groups(file))
        yield Clip(
            f'a{action}_s{subject}_t{trial}',
            one_person(np.atleast_3d(poses).transpose(2, 0, 1), joints=20),
            label=action - 1,
            subject=subject,
            view=1,
            subsets=sides(xsub=subject % 2 == 1),
            layout='utd20',
        )
