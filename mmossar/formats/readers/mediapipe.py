"""MediaPipe's landmarks as its users dump them: bodies, hands and Holistic's parts."""

import codecs
import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mmossar.formats.dumps.poses import Poses, bodies_and_hands
from mmossar.formats.dumps.records import Walker
from mmossar.formats.dumps.takes import frames_of
from mmossar.formats.frames import Frame, FrameReader, ahead
from mmossar.formats.json_stream import WINDOW, load
from mmossar.formats.safe.bounded import MALFORMED
from mmossar.formats.sources import File
from mmossar.poses.landmarks import BODY, HAND, HOLISTIC, has_hands, name_joints, reported
from mmossar.poses.recording import Recording
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

MARK = re.compile(r'"x"\s*:\s*[^\s[{]')
NUMBERS = re.compile(
    r'^\W?\[(\s*(\[\s*\]|null)\s*,)*(\s*\[){2,3}\s*-?\d+\.|'
    r'(landmarks?|keypoints)"\s*:(\s*\[|\s*\{\s*"(?!(x|y|visible)")[^"]*"\s*:){1,4}\s*-?\d+\.',
    re.IGNORECASE,
)
HAND_WORDS = ('hand', 'Hand', '"left"', '"Left"', '"right"', '"Right"')
NO_LANDMARKS = re.compile(r'landmarks?"\s*:\s*(\[\s*\]|null)', re.IGNORECASE)


@READERS.register_module()
class MediaPipe(FrameReader):
    """JSON or JSON Lines with MediaPipe's landmarks.

    Attributes:
        joints: ``HOLISTIC`` to join a body and its hands, twice ``HAND`` to join two hands, or 0.
            The expected layout says which or, without one, the fullest of the files gathered.
    """

    example = 'landmarks.json'
    for_images = True
    joints = 0

    def takes(self, file: File) -> bool:
        head = file.head() if super().takes(file) else ''
        if len(MARK.findall(head)) > 2 or NO_LANDMARKS.search(head):
            return True
        # OpenPose's frames and COCO's annotations have lists of numbers too, as a matrix has a few.
        others = '"people"' in head or '"annotations"' in head or head.count('.') < 2 * HAND
        return not others and bool(NUMBERS.search(head))

    def gather(self, files: Sequence[File]) -> list[File]:
        if not self.layout:
            for file in files:
                with contextlib.suppress(InputError, OSError, *MALFORMED):  # ``read`` will say why.
                    self.joints = self.joints or self._joints_in(file)
        elif has_hands(self.layout) and len(self.layout.joints) > HAND:
            self.joints = HOLISTIC if 'left_shoulder' in self.layout.joints else 2 * HAND
        return super().gather(files)

    def _joints_in(self, file: File) -> int:
        if not _mentions_hands(file):
            return 0
        body = hand = False
        for record in Walker(self.columns).records(load(file)):
            bodies, hands = bodies_and_hands(record.parts, [])
            if any(len(part.values) != BODY for part in bodies):
                return 0
            sides = [part.side for part in hands if part.side]
            body, hand = body or bool(bodies), hand or bool(sides)
            if body and hand:
                return HOLISTIC
            if sides[1:]:
                return 2 * HAND
        return 0

    def frames(self, file: File) -> Iterator[Frame]:
        records = Walker(self.columns).records(load(file))
        poses = Poses(self.joints, self.layout, file)
        yield from frames_of(records, poses)
        if not (poses.columns or NO_LANDMARKS.search(file.head())):
            raise InputError(
                "it has no list of a body's or a hand's landmarks, and a face alone is not read. "
                "Save those of MediaPipe's Pose, Hands or Holistic."
            )

    def finish(self, piece: Recording) -> Recording:
        piece = name_joints(piece, self.layout)
        if piece.confidences is not None:
            ends = [BODY] * (piece.keypoints.shape[2] == HOLISTIC)
            piece = replace(piece, confidences=reported(np.split(piece.confidences, ends, -1)))
        return super().finish(piece)


def _mentions_hands(file: File) -> bool:
    with file.open() as stream:
        chunks = iter(lambda: stream.read(WINDOW), b'')
        first, chunks = ahead(chunks, 1)
        texts = codecs.iterdecode(chunks, json.detect_encoding(b''.join(first)), 'replace')
        return any(word in text for text in texts for word in HAND_WORDS)
