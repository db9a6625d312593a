"""torchrun, with one line for a failed rank in place of a traceback that would bury its message."""

import sys

from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main

if __name__ == '__main__':
    try:
        main()
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        killed = f'was killed by {failure.signal_name()}' if failure.exitcode < 0 else None
        sys.exit(
            f'The run has stopped, because rank {rank} {killed or "failed, as it says above"}.'
        )
    except SignalException as error:
        sys.exit(128 + error.sigval)
