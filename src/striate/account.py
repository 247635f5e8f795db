"""The account of a user's files: what each part was used for, how files were joined, and what was left out.

A reader lists all that a file holds as soon as it opens it, and claims each part as it uses it. Whatever no reader
claims is reported as left out, so nothing can be passed over in silence.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from striate.errors import listing, plural

IGNORED = "ignored"


class Place(NamedTuple):
    """A file's columns, variables, sheets or the like."""

    path: Path
    noun: str
    table: str = ""  # in a file that has several

    def __str__(self) -> str:
        return self.path.name + (f" ({self.table})" if self.table else "")


@dataclass
class Account:
    purposes: dict[Place, dict[str, str | None]] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    misalignments: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """As `striate check` prints them. Those on what is left out or doubtful start with "Note"."""
        read, notes = [], []
        for place, parts in self.purposes.items():
            by_purpose: dict[str | None, list[str]] = {}
            for name, purpose in parts.items():
                by_purpose.setdefault(purpose, []).append(name or "(unnamed)")
            for purpose, why in ((None, "not used"), (IGNORED, 'listed under "ignore"')):
                if names := by_purpose.pop(purpose, None):
                    notes.append(
                        f"left out of {place}, as {why}: {plural(len(names), place.noun)}, {listing(names, 40)}."
                    )
            if uses := [f"{listing(names, 12)} as {purpose}" for purpose, names in by_purpose.items()]:
                read.append(f"Read from {place}: {'; '.join(uses)}")
        notes += [*self.notes, *self.misalignments]
        return list(dict.fromkeys([*read, *self.facts, *(f"Note: {note}" for note in notes)]))


_current: ContextVar[Account | None] = ContextVar("account", default=None)


@contextmanager
def keeping() -> Iterator[Account]:
    """Collect what readers say inside this block."""
    token = _current.set(account := Account())
    try:
        yield account
    finally:
        _current.reset(token)


def _account() -> Account:
    return _current.get() or Account()


def holds(place: Place, names: Iterable[str]) -> None:
    parts = _account().purposes.setdefault(place, {})
    for name in names:
        parts.setdefault(name, None)


def used(place: Place, names: Iterable[str], purpose: str) -> None:
    """One file may serve several ends, and what one of them ignores another may use."""
    parts = _account().purposes.setdefault(place, {})
    for name in names:
        if purpose != IGNORED or not parts.get(name):
            parts[name] = purpose


def fact(sentence: str) -> None:
    """How files were joined, or how many trials they gave."""
    _account().facts.append(sentence)


def note(sentence: str) -> None:
    """What was left out, or is doubtful."""
    _account().notes.append(sentence)


def notes_so_far() -> list[str]:
    return [f"Note: {sentence}" for sentence in _account().notes]


def misaligned(sentence: str) -> None:
    """A note that also heads the study's findings."""
    _account().misalignments.append(sentence)
