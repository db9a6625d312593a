import contextlib
import resource
from unittest import mock


@contextlib.contextmanager
def room_for(size):
    """Writing fails past this size of a file, just as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with mock.patch('sys.dont_write_bytecode', True):  # Python would keep half a file.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
