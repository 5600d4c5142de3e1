"""The two errors that users meet, and help in wording them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

__all__ = [
    "InputError",
    "RequirementError",
    "choose",
    "counted",
    "located",
    "quoted",
    "require_count",
    "require_number",
    "suggestion",
]


class InputError(ValueError):
    """Bad input. The message gives the place, the cause and the way out."""


class RequirementError(Exception):
    """The input is sound, but no design meets what was asked. The message says what can be met."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any `InputError` raised inside, unless it is None."""
    try:
        yield
    except InputError as error:
        if place is None:
            raise
        raise InputError(f"{place}: {error}") from None


def quoted(value: object) -> str:
    """Show a user's value, cut short so that a huge one cannot bury the message."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def counted(noun: str, *counts: int) -> str:
    """A count, or a choice of counts, with its noun.

    >>> counted("run", 1), counted("column", 2, 4000)
    ('1 run', '2 or 4,000 columns')
    """
    return f"{' or '.join(f'{count:,}' for count in counts)} {noun}{'s' * (counts != (1,))}"


def suggestion(word: object, choices: Iterable[str]) -> str:
    """The way out of a misspelling.

    >>> suggestion("perod", ["period", "phase"])
    "did you mean 'period'?"
    """
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(word)[:100].lower(), known, n=1):
        return f"did you mean {known[close[0]]!r}?"
    listed = ", ".join(list(known.values())[:30])
    return f"use one of {listed}" if known else "there is none to choose from"


def choose(word: object, choices: Iterable[str], what: str) -> str:
    """The choice that `word` names, forgiving letter case where that is unambiguous."""
    choices = list(choices)
    if isinstance(word, str):
        if word in choices:
            return word
        alike = [choice for choice in choices if choice.lower() == word.strip().lower()]
        if len(alike) == 1:
            return alike[0]
    raise InputError(f"unknown {what} {quoted(word)}; {suggestion(word, choices)}")


def require_number(name: str, value: Any, low: float, high: float = 1e100) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name}: {quoted(value)} is not a number; give one")
    if not low <= float(value) <= high:
        span = f"{low:g} or more" if high == 1e100 else f"from {low:g} to {high:g}"
        raise InputError(f"{name}: {float(value):g} is out of range; use {span}")


def require_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name}: {quoted(value)} is not a count; use 1 or more")
