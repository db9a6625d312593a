"""Toyota Smarthome, trimmed (Das et al., ICCV 2019), as distributed."""

from collections.abc import Iterator

import msgspec
import numpy as np

from mmossar.formats.reader import Reader
from mmossar.formats.safe.bounded import parse_json
from mmossar.formats.sources import File
from mmossar.poses.clip import subsets_of, zero_missing
from mmossar.poses.recording import Recording
from mmossar.utils.registry import READERS

JOINTS = 13
TRAINING_SUBJECTS = {3, 4, 6, 7, 9, 12, 13, 15, 17, 19, 25}
TRAINING_CAMERAS = dict(xview1={1}, xview2={1, 3, 4, 6, 7})
TEST_CAMERA = 2
CLASSES = {
    *('Cook.Cleandishes', 'Cook.Cleanup', 'Cook.Cut', 'Cook.Stir', 'Cook.Usestove', 'Cutbread'),
    *('Drink.Frombottle', 'Drink.Fromcan', 'Drink.Fromcup', 'Drink.Fromglass', 'Eat.Attable'),
    *('Eat.Snack', 'Enter', 'Getup', 'Laydown', 'Leave', 'Makecoffee.Pourgrains'),
    *('Makecoffee.Pourwater', 'Maketea.Boilwater', 'Maketea.Insertteabag', 'Pour.Frombottle'),
    *('Pour.Fromcan', 'Pour.Fromkettle', 'Readbook', 'Sitdown', 'Takepills', 'Uselaptop'),
    *('Usetablet', 'Usetelephone', 'Walk', 'WatchTV'),
}
SPELLING = {label.lower(): label for label in CLASSES}


class _Detection(msgspec.Struct):
    pose3d: list[float | None]


class _File(msgspec.Struct):
    frames: list[list[_Detection]]


@READERS.register_module()
class Smarthome(Reader):
    """Toyota Smarthome's JSON poses, with a neck and a pelvis added."""

    pattern = r'(([^_]+)_p(\d+)_r\d+_v?\d+_c(\d+))(?:_pose3d)?\.json'
    example = 'Cook.Stir_p15_r03_v16_c03.json'

    def read(self, file: File) -> Iterator[Recording]:
        name, action, *numbers = self.groups(file)
        subject, camera = map(int, numbers)
        label = SPELLING.get(action.lower())
        cross_view = {
            protocol: camera in cameras
            for protocol, cameras in TRAINING_CAMERAS.items()
            if camera in cameras or camera == TEST_CAMERA
        }
        frames = parse_json(file.content(), _File).frames
        rows = [person.pose3d for frame in frames for person in frame]
        if sizes := set(map(len, rows)) - {3 * JOINTS}:
            raise ValueError(
                f'a pose3d has {min(sizes)} numbers, not 3 for each of {JOINTS} joints'
            )
        # A row is all x, then all y, then all z.
        poses = zero_missing(np.array(rows, np.float64).reshape(-1, 3, JOINTS).swapaxes(1, 2))
        yield Recording.from_detections(
            name,
            np.repeat(np.arange(len(frames)), list(map(len, frames))),
            _add_trunk(poses),
            empty=range(len(frames)),
            rule=_actor,
            label=label,
            subject=subject,
            view=camera,
            subsets=subsets_of(xsub=subject in TRAINING_SUBJECTS, **cross_view),
            layout='smarthome15',
            skip=None if label else f"{action} is not one of Smarthome's {len(CLASSES)} classes",
        )


def _actor(recording: Recording) -> np.ndarray:
    """Choose between the frames' first detections and their second ones, [1, T, 15, 3].

    As in the authors' reader, the greater spread wins. The second track must also be at least
    half as long, or one stray detection could replace a whole clip.
    """
    tracks = [poses[~np.isnan(poses[:, 0, 0])] for poses in recording.keypoints[:2]]
    tracks = [track for track in tracks if 2 * len(track) >= len(tracks[0])]
    spreads = [track[:, :JOINTS].std((0, 1), np.float64).sum() for track in tracks]
    return tracks[np.argmax(spreads)][None] if tracks else recording.keypoints


def _add_trunk(poses: np.ndarray) -> np.ndarray:
    """Reverse the file's joints, and add the midpoints of the shoulders and of the hips."""
    poses = poses[:, ::-1]
    left, right = poses[:, [1, 7]], poses[:, [2, 8]]
    both = left.any(-1, keepdims=True) & right.any(-1, keepdims=True)
    return np.concatenate([poses, np.where(both, left / 2 + right / 2, 0)], axis=1)
