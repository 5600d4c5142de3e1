"""Choosing and scaling the columns of a user's table."""

import math
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeAlias

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.errors import InputError, choose, quoted
from apnn_hw.files import is_table_path, read_table

__all__ = ["Selection", "clamp_masks", "means", "scaling", "select_columns"]

Selection: TypeAlias = str | int | Path | Sequence[str | int] | Bools | Ints

_RANGE = re.compile(r"(-?\d{1,9})?:(-?\d{1,9})?(?::([1-9]\d{0,8}))?")
_PERCENT = re.compile(r"(\d+\.?\d*)\s*%")


def select_columns(selection: Selection, names: Sequence[str] | None, width: int) -> Bools:
    """The columns named by a mask, its file, or a list such as `0:8,12,-1,p*,red..blue`.

    >>> select_columns("a..b,-1", "abcd", 4).tolist()
    [True, True, False, True]
    """
    if isinstance(selection, Path) or (isinstance(selection, str) and is_table_path(selection)):
        return _mask_in(Path(selection), width)
    if isinstance(selection, str) and selection not in (names or ()):
        items: list[object] = list(selection.split(","))
    else:
        items = np.array(selection, object).ravel().tolist()
    if items and all(isinstance(item, (bool, np.bool_)) for item in items):
        if len(items) != width:
            raise InputError(f"the mask has {len(items)} values; give one for each of {width}")
        return np.array(items)
    chosen = np.zeros(width, bool)
    for item in items:
        found = _columns_of(str(item).strip(), isinstance(item, str), names or (), width)
        if not len(found):
            raise InputError(f"{quoted(item)} names none of the {width} columns; correct it")
        chosen[found] = True
    return chosen


def _columns_of(item: str, may_be_name: bool, names: Sequence[str], width: int) -> Sequence[int]:
    if may_be_name and item in names:
        return [names.index(item)]
    if re.fullmatch(r"-?\d{1,9}", item):
        if not -width <= int(item) < width:
            raise InputError(f"there is no column {item}; count from 0 to {width - 1}")
        return [int(item)]
    if bounds := _RANGE.fullmatch(item):
        start, stop, step = (None if bound is None else int(bound) for bound in bounds.groups())
        if max(abs(start or 0), abs(stop or 0)) > width:
            raise InputError(f"{quoted(item)} goes past the last column; stop at {width} or before")
        return range(width)[start:stop:step]
    if not names:
        raise InputError(
            f"{quoted(item)} is no number or range, and no header names all {width} columns; "
            "give each a name, or count them as in 3, -1 or 0:32"
        )
    if ".." in item:
        first, last = (names.index(choose(end, names, "column")) for end in item.split("..", 1))
        return range(first, last + 1)
    if "*" in item:
        return [column for column, name in enumerate(names) if fnmatchcase(name, item)]
    return [names.index(choose(item, names, "column"))]


def _mask_in(path: Path, width: int) -> Bools:
    """The mask may be shaped like a picture, and may leave out a last column of labels."""
    mask = read_table(path).grid().numbers().ravel()
    if len(mask) not in (width, width - 1) or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"{path}: a mask needs a 0 or 1 for each of {width} columns, and this has "
            f"{len(mask)} values from {mask.min():g} to {mask.max():g}; correct it"
        )
    return np.asarray(np.pad(mask, (0, width - len(mask))) == 1)


def clamp_masks(
    selection: Selection, names: Sequence[str] | None, usable: Bools, rows: int, seed: int
) -> Bools:
    """A mask of the usable columns; or, for a share such as `50%`, a random one for each row."""
    share = _PERCENT.fullmatch(selection.strip()) if isinstance(selection, str) else None
    if not share:
        return select_columns(selection, names, len(usable))[None, usable]
    if float(share[1]) > 100:
        raise InputError(f"{quoted(selection)} is more than all; use up to 100%")
    one = np.arange(usable.sum()) < round(usable.sum() * float(share[1]) / 100)
    return np.random.default_rng(seed).permuted(np.tile(one, (rows, 1)), axis=1)


def scaling(
    values: Floats, how: str | float, *, is_picture: bool, labelled: bool
) -> tuple[Floats, Floats]:
    """The offset and the scale for which neurons hold (value − offset) / scale. NaN is a gap."""
    low, high = (np.nan_to_num(extreme.reduce(values)) for extreme in (np.fmin, np.fmax))
    spans, peak = _spans(low, high), np.abs([low, high]).max(initial=0)
    zeros, ones = np.zeros(len(low)), np.ones(len(low))
    try:
        divisor = float(how)
    except ValueError:
        how = choose(how, ["auto", "none", "peak", "range", "standard"], "scaling")
    else:
        if not (divisor and math.isfinite(divisor)):
            raise InputError(f"values cannot be divided by {quoted(how)}; use another number")
        return zeros, ones * divisor
    if how == "auto":
        alike = is_picture or _share_a_unit(values, spans, peak, 8 if labelled else 50)
        how = "range" if not alike else "none" if 1 / 4 <= peak <= 4 else "peak"
    if how == "standard":
        offset = means(values)
        scale = np.sqrt(means((values - offset) ** 2)) * (spans > 0)
    elif how == "range":
        offset, scale = (high + low) / 2, spans / 2
    else:
        offset, scale = zeros, ones * (peak if how == "peak" else 1)
    return offset, np.where(scale > 0, scale, 1.0)


def means(values: Floats) -> Floats:
    """The mean of each column, passing over its gaps."""
    known = ~np.isnan(values)
    return np.asarray(values.sum(axis=0, where=known) / np.maximum(known.sum(axis=0), 1))


def _spans(low: Floats, high: Floats) -> Floats:
    """How far each column varies, and 0 if that is only round-off."""
    sizes = np.maximum(np.abs(low), np.abs(high))
    # What is left of a 0 after a subtraction has only a few bits, unlike a measured 3e-15.
    few_bits = (np.frexp([low, high])[0] * 256 % 1 == 0).all(axis=0) & (sizes < 1e-12)
    return np.where((high - low <= 1e-13 * sizes) | few_bits, 0.0, high - low)


def _share_a_unit(values: Floats, spans: Floats, peak: float, most_ratio: float) -> bool:
    """Whether one scale suits all columns, as no column that matters would shrink away."""
    if not spans.any():
        return True
    # A pixel at the edge is small too, but it is the same in nearly every pattern.
    small = values[:, (spans > 0) & (spans < peak / most_ratio)]
    busy = (small > np.fmin.reduce(small)).sum(axis=0) > max(len(values) / 10, 1)
    return bool(np.median(spans[spans > 0]) >= peak / 8 and not busy.any())
