"""Hide any GPU from the tests and their processes, which expect the CPU's exact results.

Import this before mmengine, which starts CUDA. ``MMOSSAR_TEST_GPU=1 pytest -m gpu`` sees the GPU.
"""

import json
import os

IS_HIDDEN = not os.environ.get('MMOSSAR_TEST_GPU')
if IS_HIDDEN:
    # A worker of xdist inherits both variables.
    os.environ.setdefault('MMOSSAR_TEST_HIDDEN', json.dumps(os.environ.get('CUDA_VISIBLE_DEVICES')))
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
os.environ.pop('MMOSSAR_FILL_GPU', None)


def revealed():
    """The environment of a process that sees the GPUs which this one was given."""
    devices = json.loads(os.environ['MMOSSAR_TEST_HIDDEN'])
    environment = dict(os.environ, MMOSSAR_TEST_GPU='1', CUDA_VISIBLE_DEVICES=devices)
    return {name: value for name, value in environment.items() if value is not None}
