"""Imported by the server that forks a grid's jobs, so that no job has to import these again."""

import gc
import importlib
from contextlib import suppress

from mmossar.registry import KINDS

# The first optimizer imports the second, and mmengine's visualizer the third.
for module in 'mmossar.benchmark.workers', 'torch._dynamo', 'matplotlib.figure':
    importlib.import_module(module)
with suppress(Exception):  # A plugin's fault is for a job to report.
    for registry in KINDS.values():
        registry.import_from_location()
gc.freeze()  # A collection in a job would copy every page that holds one of these objects.
