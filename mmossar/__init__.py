"""Open-set action recognition: name a known action, and say "unknown" to any other."""

import importlib
import os
import sys
from typing import Any

__version__ = '0.2.0'

_TELEMETRY_STARTED = 'onnxruntime' in sys.modules and os.getenv('ORT_DISABLE_TELEMETRY') != '1'
# ONNX Runtime, and the hub from which timm downloads, read these as they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY='1', HF_HUB_DISABLE_TELEMETRY='1')

_HOMES = dict(
    InputError='mmossar.utils.errors',
    Layout='mmossar.skeleton',
    Model='mmossar.runtime',
    OpenSetClassifier='mmossar.apis.classifier',
    PoseEstimation='mmossar.formats.video.estimation',
    adapt='mmossar.apis.adapt',
    demo='mmossar.apis.demo',
    enroll='mmossar.apis.enroll',
    estimate_poses='mmossar.apis.poses',
    evaluate='mmossar.apis.evaluate',
    export='mmossar.apis.export',
    extract='mmossar.apis.extract',
    fit='mmossar.apis.fit',
    load='mmossar.runtime',
    render='mmossar.apis.render',
)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that ``import mmossar`` loads no library."""
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(importlib.import_module(_HOMES[name]), name)
