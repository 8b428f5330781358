"""Messages for the person at the keyboard. They go to stderr and leave the logging module alone."""

import functools
import sys

from tqdm import tqdm


def say(message: str) -> None:
    """Print a line without tearing a progress bar."""
    tqdm.write(f"[ding_like] {message}", file=sys.stderr)


@functools.cache
def say_once(message: str) -> None:
    """Print a line the first time that this process has reason to."""
    say(message)
