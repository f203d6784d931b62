"""The package's exception and warning, and helpers for their messages."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

MAX_QUOTED_LENGTH = 200
MAX_LISTED_ITEMS = 20


class InputError(ValueError):
    """An option, file or model is invalid. The message names it, the cause and the fix."""


class GpuFallbackWarning(RuntimeWarning):
    """A fast path failed on a GPU, and a slower one took over. The message starts with "GPU fallback"."""


def format_suggestions(word: str, options: Iterable[str]) -> str:
    """Return " Did you mean ...?" for a misspelled `word`, or "" if it is among `options` or none is similar."""
    matches = get_close_matches(word.lower() if word.isupper() else word, list(options), n=3, cutoff=0.6)
    is_misspelled = matches and word not in matches
    return f" Did you mean {' or '.join(matches)}?" if is_misspelled else ""


def format_listing(items: Collection[object]) -> str:
    """Return the first `MAX_LISTED_ITEMS` of `items`, separated by commas, and the number of the others."""
    listing = ", ".join(map(str, islice(items, MAX_LISTED_ITEMS)))
    if len(items) > MAX_LISTED_ITEMS:
        listing += f" and {len(items) - MAX_LISTED_ITEMS:,} more"
    return listing


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error` (or its type's name), truncated and without a final period."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:MAX_QUOTED_LENGTH].rstrip(". ")
