"""The one kind of error that users see, and helpers for wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class StriateError(ValueError):
    """A problem that the user can mend. Shown as its message alone, with no traceback."""


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names and count the rest."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence offering the nearest valid name, or the choices when none is near."""
    choices = {str(choice).lower(): choice for choice in valid}
    nearest = get_close_matches(name.lower(), choices, n=1)
    return f'Did you mean "{choices[nearest[0]]}"?' if nearest else f"Choose from {listing(choices.values(), 30)}."


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Name the file when a library fails on it; each library raises errors of its own kinds."""
    try:
        yield
    except (StriateError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise StriateError(f"Cannot read {path} as {expected}: {reason}") from error
