"""Text as arrays of places, so that a few of its many numbers can be read without a loop."""

import numpy as np

WIDTH = 16  # a digit, a point and 14 digits, which a double holds exactly
DIGITS = np.tri(WIDTH + 1, WIDTH, -1, np.uint8) * (np.arange(WIDTH) != 1)  # by a word's length
POWERS = np.insert(10.0 ** np.arange(WIDTH - 2, -1, -1), 1, 0)


class Words:
    """The words of a text, numbered from 0.

    Attributes:
        lines: The first word of each line that has any, and then the number of words.

    Example:
        >>> words = Words('2\\n\\n-0.5 x 1e3')
        >>> words.lines.tolist(), words[2], words.numbers(np.array([1, 3])).tolist()
        ([0, 1, 4], 'x', [-0.5, 1000.0])
    """

    def __init__(self, text: str) -> None:
        # The filler is a last word, which ends the one before it and leaves room to look ahead.
        self._content = b''.join([b'\n', text.encode(), b'\n', b'.' * WIDTH])
        self._bytes = np.frombuffer(self._content, np.uint8)
        controls = np.flatnonzero(self._bytes < ord(' '))
        kinds = self._bytes[controls]
        breaks, tabs = (kinds == ord('\n')) | (kinds == ord('\r')), kinds == ord('\t')
        if not (breaks | tabs).all():
            raise ValueError('it holds bytes that are not text')
        blank = self._bytes <= ord(' ')
        self._before = np.flatnonzero(blank[:-1] > blank[1:])  # each word's last leading blank
        firsts = np.searchsorted(self._before, controls[breaks])
        self.lines = firsts[np.diff(firsts, prepend=-1) > 0]

    def __getitem__(self, word: int) -> str:
        return self._content[self._before[word] : self._before[word + 1]].strip().decode()

    def numbers(self, words: np.ndarray) -> np.ndarray:
        """What ``float`` makes of these words, [N]. Those such as -0.25 are read all at once."""
        starts = self._before[words] + 1
        negative = self._bytes[starts] == ord('-')
        starts += negative
        lengths = self._before[words + 1] - starts
        windows = np.ndarray(len(self._bytes) - WIDTH, f'V{WIDTH}', self._content, strides=1)
        letters = windows[starts].view(np.uint8).reshape(-1, WIDTH)
        digits = (letters - ord('0')) * DIGITS.take(lengths, 0, mode='clip')
        values = np.einsum('nd,d->n', digits, POWERS) / (POWERS[0] * (1 - 2 * negative))
        odd = (lengths != 1) & (letters[:, 1] != ord('.')) | (lengths > WIDTH) | (lengths < 1)
        odd[np.flatnonzero(digits > 9) // WIDTH] = True
        values[odd] = [float(self[word]) for word in words[odd]]
        return values
