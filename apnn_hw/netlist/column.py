"""What the cells of one column of patterns mean: numbers, gaps, categories or classes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.errors import InputError, quoted
from apnn_hw.files import Grid
from apnn_hw.files.cells import looks_numeric, number

__all__ = [
    "Column",
    "Label",
    "as_label",
    "class_outputs",
    "columns_named",
    "is_gap",
    "without_label",
]

Label = str | int | float

# A CSV file that this package wrote has ' in front of text that starts with a sign.
_GAP = re.compile(r"|\?|'?-+|\.|nan|#?n/?a|null|none|<na>|missing", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"[-+$€£¥]*\d{1,3}([,.\s']\d{3})+([.,]\d+)?")
_QUANTITY = re.compile(r"'?([$€£¥]?) ?([-+]?\d+(?:\.\d+)?) ?([^\d\s'.,:/-][^\d\s]{0,4})?")


def is_gap(text: str) -> bool:
    """Whether a cell says that its value is missing."""
    return _GAP.fullmatch(text) is not None


def _quantity(word: str) -> tuple[float, str]:
    """The number and the unit in `3.5 kg` or `$3`; NaN and no unit for other words."""
    found = _QUANTITY.fullmatch(word)
    return (float(found[2]), found[1] + (found[3] or "")) if found else (math.nan, "")


def as_label(cell: Label) -> Label:
    """A class's name, in which 3.0 is 3, and an accent is the same however it is encoded."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell)
    return int(cell) if abs(cell) < 2**53 and cell % 1 == 0 else cell


def class_outputs(classes: int) -> int:
    """Two classes share one bipolar output, which is +1 for the second. More have one each."""
    return 1 if classes == 2 else classes


def without_label(columns: Ints, label: int | None) -> Ints:
    """Where these columns would stand if the table had no label, as a picture's pixels do."""
    return columns - (label is not None and columns > label)


def columns_named(header: Sequence[str] | None, indices: Sequence[int]) -> str:
    """Some columns, for a message.

    >>> columns_named("abc", [0]), columns_named(None, range(9))
    ("column 'a'", 'columns 0, 1, 2, 3 and 5 more')
    """
    shown = [quoted(header[index] if header else index) for index in indices[:4]]
    *others, last = shown + [f"{len(indices) - 4:,} more"] * (len(indices) > 4)
    return f"columns {', '.join(others)} and {last}" if others else f"column {last}"


@dataclass(frozen=True, eq=False)
class Column:
    grid: Grid
    index: int

    def __str__(self) -> str:
        return columns_named(self.grid.header, [self.index])

    @property
    def name(self) -> str:
        return self.grid.header[self.index] if self.grid.header else ""

    @property
    def values(self) -> Floats:
        """The cells that are plain numbers, and NaN for the others."""
        return self.grid.values[:, self.index]

    @property
    def is_whole(self) -> bool:
        """Whether every cell is a whole number."""
        return bool(np.isfinite(self.values).all() and (self.values % 1 == 0).all())

    @cached_property
    def texts(self) -> list[str]:
        """Each cell as it is spelt."""
        rows = range(self.grid.shape[0])
        return [unicodedata.normalize("NFC", self.grid.text(row, self.index)) for row in rows]

    @cached_property
    def words(self) -> dict[int, str]:
        """By row, the cells that are neither numbers nor gaps."""
        rows = np.flatnonzero(self.grid.is_text[:, self.index]).tolist()
        return {row: text for row in rows if not is_gap(text := self.grid.text(row, self.index))}

    @cached_property
    def unit(self) -> str:
        """What all of its numbers are written with, such as `kg` or `$`, if there is anything."""
        if not self.words or not np.isnan(self.values).all():
            return ""
        units = {_quantity(word)[1] for word in self.words.values()}
        return units.pop() if len(units) == 1 else ""

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it is meant to hold numbers. A few odd words among them are typing errors."""
        if self.unit or not self.words:
            return True
        numbers = self.values[~np.isnan(self.values)]
        # Such as 2, 3, 4 and "more", where each word is too common to be a slip.
        rarest = min(Counter(self.words.values()).values())
        graded = len(set(numbers)) < 10 and rarest >= max(2, len(self.values) / 50)
        # Such as ticket numbers, some of which have letters in front.
        coded = sum(not looks_numeric(w) for w in self.words.values()) >= max(5, len(numbers) / 10)
        grouped = all(map(_GROUPED_DIGITS.fullmatch, self.words.values()))
        return grouped or (len(numbers) >= len(self.words) and not (graded or coded))

    def numbers(self, unit: str) -> Floats:
        """Each cell's number, which may have this unit, and NaN for a gap."""
        values = self.values.copy()
        for row, word in self.words.items():
            values[row], own = _quantity(word)
            if not unit or own != unit:
                wanted = f"a number of {unit}" if unit else "a number"
                place = self.grid.place(row, self.index)
                raise InputError(f"{place}: {quoted(word)} is not {wanted}; correct it")
        return values

    @cached_property
    def labels(self) -> list[Label | None]:
        """Each cell as the name of a class, and None where the class is missing."""
        if self.is_whole:
            return [as_label(value) for value in self.values.tolist()]
        spellings = {text: number(text) for text in set(self.texts)}
        fractions = [v for v in spellings.values() if v is not None and v % 1 > 0]
        # 1.1 and 1.10 are one number, but two names.
        as_spelt = bool(self.words) or len(set(fractions)) < len(fractions)

        def label(text: str, value: float | None) -> Label | None:
            if text in ("", "?") or (is_gap(text) and self._marks_gaps_with(text)):
                return None
            if value is None or not math.isfinite(value) or (as_spelt and value % 1):
                return text
            return as_label(value)

        meanings = {text: label(text, value) for text, value in spellings.items()}
        return [meanings[text] for text in self.texts]

    def _marks_gaps_with(self, text: str) -> bool:
        """`NA` or `-` is a class, unless the classes are numbers or numbers are missing so too."""
        numeric = ~np.isnan(np.fmax.reduce(self.grid.values))
        if numeric[self.index] and not self.words:
            return True
        gaps = np.argwhere(np.isnan(self.grid.values) & numeric)[:1000].tolist()
        return any(self.grid.text(*gap) == text for gap in gaps if gap[1] != self.index)
