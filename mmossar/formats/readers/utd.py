"""UTD-MHAD (Chen, Jafari and Kehtarnavaz, ICIP 2015), as distributed."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from mmossar.formats.reader import Reader
from mmossar.formats.safe.matlab import read_matrix
from mmossar.formats.sources import File
from mmossar.poses.clip import subsets_of
from mmossar.poses.recording import Recording, as_recorded
from mmossar.utils.registry import READERS

JOINTS = 20
MAX_UNPACKED = 2**23


@READERS.register_module()
class UTD(Reader):
    """UTD-MHAD's MATLAB skeleton files."""

    pattern = r'a(\d+)_s(\d+)_t(\d+)_skeleton\.mat'
    example = 'a1_s1_t1_skeleton.mat'
    max_bytes = 2**20  # It is compressed inside. The largest real file has 32 kB.

    def read(self, file: File) -> Iterator[Recording]:
        poses = read_matrix(file.content(), 'd_skel', MAX_UNPACKED)
        action, subject, trial = map(int, self.groups(file))
        yield Recording(
            f'a{action}_s{subject}_t{trial}',
            one_person(np.atleast_3d(poses).transpose(2, 0, 1)),
            label=action - 1,
            subject=subject,
            view=1,
            subsets=subsets_of(xsub=subject % 2 == 1),
            layout='utd20',
            fps=30,
            rule=as_recorded,
        )


def one_person(poses: ArrayLike) -> np.ndarray:
    """Check that a file's poses are a Kinect's [T, 20, 3], and return them as [1, T, 20, 3]."""
    with np.errstate(invalid='ignore'):
        poses = np.asarray(poses, np.float64)
    if poses.size and poses.shape[1:] != (JOINTS, 3):
        raise ValueError(
            f'its frames have the shape {list(poses.shape[1:])}, '
            f'not {JOINTS} joints with 3 coordinates'
        )
    return poses.reshape(1, -1, JOINTS, 3)
