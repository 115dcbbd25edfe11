"""Arguments as callers of the Python API give them."""

from collections.abc import Sequence


def as_words(given: Sequence[str]) -> Sequence[str]:
    """A lone string is one word, and not a sequence of letters."""
    return [given] if isinstance(given, str) else given
