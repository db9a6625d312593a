"""A hook that kills the rank ``$CRASH`` in its second epoch."""

import os
import signal

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

OPTIONS = {'custom_imports.imports': ['crash'], 'default_hooks.crash': dict(type='Crash')}


@HOOKS.register_module()
class Crash(Hook):
    def after_train_iter(self, runner, *_, **__):
        if runner.epoch == 1 and os.environ.get('CRASH') == str(runner.rank):
            os.kill(os.getpid(), signal.SIGKILL)
