"""The one exception that is the user's to fix."""


class InputError(ValueError):
    """A file, config or argument is wrong. The message names it, the cause and the remedy.

    The command line prints the message alone. Any other exception is a bug and keeps its
    traceback.
    """
