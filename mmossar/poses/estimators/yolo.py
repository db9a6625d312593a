"""A YOLO pose model, as Ultralytics exports it to ONNX."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmossar.poses.clip import MAX_PEOPLE
from mmossar.poses.estimators.base import PoseEstimator, suppress
from mmossar.utils.checks import check_fraction, check_int_range
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional
from mmossar.utils.processes import default_threads
from mmossar.utils.registry import ESTIMATORS

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE, STRIDE, GREY = 640, 32, (114, 114, 114)  # Ultralytics' input size, its unit, and its padding
OVERLAP = 0.7
LAYOUTS = {17: 'coco17', 21: 'hand21_2d'}  # of Ultralytics' data sets, by their number of joints
REMEDY = 'Export a pose model: `yolo export model=yolo11n-pose.pt format=onnx`.'


@ESTIMATORS.register_module()
class YOLO(PoseEstimator):
    """An ONNX file of Ultralytics' YOLO pose models, for crowds.

    Its output is [4 + classes + V * C, anchors], with each box as a centre and a size. With NMS in
    the graph, or end to end, it is [detections, 6 + V * C]: a box, a score and a class first.

    Args:
        min_score: The least score of a person.
        max_people: How many are kept in a frame, the likeliest first.
    """

    def __init__(
        self, weights: Path | None = None, min_score: float = 0.4, max_people: int = MAX_PEOPLE
    ) -> None:
        import onnxruntime

        if weights is None:
            raise InputError('YOLO comes with no weights. Name its file: --estimator FILE.onnx.')
        self.weights, self.min_score = weights, check_fraction('min_score', min_score)
        self.max_people = check_int_range('max_people', max_people, 1, MAX_PEOPLE)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = default_threads(), 4
        # Of the providers, the others may need setting up, and one calls a cloud service.
        local = 'CUDAExecutionProvider', 'CPUExecutionProvider'
        providers = [name for name in local if name in onnxruntime.get_available_providers()]
        try:
            self.session = onnxruntime.InferenceSession(weights, options, providers)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise InputError(f'{weights} is no ONNX model ({error}). {REMEDY}') from None
        facts, inputs = self.session.get_modelmeta().custom_metadata_map, self.session.get_inputs()
        shape = [*map(int, re.findall(r'\d+', facts.get('kpt_shape', '17 3')))]
        takes_image = len(inputs) == 1 and len(inputs[0].shape) == 4 and inputs[0].shape[1] == 3
        if facts.get('task', 'pose') != 'pose' or not takes_image or shape[1:] not in ([2], [3]):
            raise InputError(f'{weights} is no YOLO pose model. {REMEDY}')
        self.input, (self.joints, self.values) = inputs[0], shape
        self.classes = len(re.findall(r'[{,]\s*\d+:', facts.get('names', ''))) or 1
        self.side = max(map(int, re.findall(r'\d+', facts.get('imgsz', ''))), default=SIDE)
        self.layout = LAYOUTS.get(self.joints)

    @staticmethod
    def takes(weights: Path) -> bool:
        return weights.suffix.lower() == '.onnx'

    def __call__(self, image: 'Image') -> np.ndarray:
        pixels, scale, corner = self._letterbox(image)
        output = self.session.run(None, {self.input.name: pixels})[0][0].astype(np.float32)
        keypoints = self._best(output)[:, -self.joints * self.values :]
        poses = np.ones((len(keypoints), self.joints, 3))
        poses[..., : self.values] = keypoints.reshape(-1, self.joints, self.values)
        poses[..., :2] = (poses[..., :2] - corner) / scale
        return poses

    def _letterbox(self, image: 'Image') -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The network's input, and the scale [2] and the corner [2] of the image in it."""
        pillow, (batch, _, height, width) = optional('PIL.Image', 'video'), self.input.shape
        own, is_fixed = np.array(image.size), isinstance(width, int) and isinstance(height, int)
        limit = np.array([width, height] if is_fixed else [self.side] * 2)
        size = (own * (limit / own).min()).round().clip(1).astype(int)
        whole = limit if is_fixed else -(-size // STRIDE) * STRIDE
        canvas, corner = pillow.new('RGB', whole.tolist(), GREY), (whole - size) // 2
        canvas.paste(image.resize(size.tolist(), pillow.BILINEAR), corner.tolist())
        kind = np.float16 if 'float16' in self.input.type else np.float32
        pixels = (np.asarray(canvas) / np.float32(255)).astype(kind).transpose(2, 0, 1)[None]
        return pixels.repeat(batch if isinstance(batch, int) else 1, 0), size / own, corner

    def _best(self, output: np.ndarray) -> np.ndarray:
        """The output's rows of the likeliest people, each once."""
        values = self.joints * self.values
        if output.ndim == 2 and len(output) == 4 + self.classes + values:
            scores = output[4:-values].max(0)
            rows, scores = output.T[scores >= self.min_score], scores[scores >= self.min_score]
            return rows[suppress(rows[:, :4], scores, OVERLAP, self.max_people)]
        if output.ndim == 2 and output.shape[1] == 6 + values:
            rows = output[np.argsort(-output[:, 4], kind='stable')[: self.max_people]]
            return rows[rows[:, 4] >= self.min_score]
        raise InputError(
            f'{self.weights} gives {list(output.shape)} values for an image, which are not the '
            f'boxes and {self.joints} keypoints of a YOLO pose model. {REMEDY}'
        )
