"""`[masks]`: which floating neurons a run loses, as a family from which each run's are drawn."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic.draws import Chip, Purpose
from apnn_hw.arrays import Bools, Floats, Ints, evenly
from apnn_hw.errors import InputError, quoted
from apnn_hw.files import Table
from apnn_hw.netlist.column import class_outputs, without_label
from apnn_hw.netlist.keys.schema import NetlistSpec
from apnn_hw.netlist.values import Reader, numbers

__all__ = ["MaskFamily", "bursts", "read_masks", "sample_masks", "sample_places"]

_SHARE = re.compile(r"(\d{1,3}(?:\.\d+)?) ?%")
_BURST = re.compile(r"burst[ :=]*(\d{1,9})")
_RECTANGLE = re.compile(r"rectangle[ :=]*(\d{1,6}) ?[x×] ?(\d{1,6})(?: at (\d{1,6}), ?(\d{1,6}))?")
_SAMPLED = 64

Drawer = Callable[[Ints, Chip], Bools]
"""Gives, for each of some runs' numbers, which of the samples are lost."""


@dataclass(frozen=True, eq=False)
class MaskFamily:
    """The masks that a design must cope with. In a mask, True is a neuron that is lost."""

    samples: Bools
    """The neurons that may be lost."""
    always_lost: Bools
    """A classifier's outputs."""
    drawer: Drawer
    runs: int
    noise: float
    limit: float
    seed: int

    def draw(self, runs: int | None = None, seed: int | None = None) -> Bools:
        """A mask for each run. A family with few masks deals out all before it repeats one."""
        runs = runs or self.runs
        limits.VALUES.check(runs * len(self.samples))
        lost = np.tile(self.always_lost, (runs, 1))
        lost[:, self.samples] = self.drawer(np.arange(runs), self._chip(seed))
        return lost

    def input_noise(self, runs: int, seed: int | None = None) -> Floats:
        """What is added to each neuron's stimulus in each run."""
        places = np.arange(runs)[:, None], np.arange(len(self.samples))
        return self.noise * self._chip(seed).normal(Purpose.INPUT_NOISE, *places)

    def _chip(self, seed: int | None) -> Chip:
        """Every chip of a design is given the same masks."""
        return Chip(self.seed if seed is None else seed, 0)


def sample_places(spec: NetlistSpec, reader: Reader) -> tuple[Bools, Ints]:
    """The floating neurons that hold columns of the user's table, and each one's place in it."""
    mapping, kinds = spec.mapping, _kinds(spec)
    visible = np.flatnonzero(kinds != "hidden")
    classes = len(mapping.classes) if isinstance(mapping.classes, (list, np.ndarray)) else 0
    data = visible[mapping.constant is not None : len(visible) - class_outputs(classes)]
    places = np.arange(len(data))
    if mapping.columns is not None:
        columns = reader.within("mapping").numbers("columns", mapping.columns, (len(data),))
        places = without_label(columns.astype(np.int64), mapping.label)
    is_floating = kinds[data] == "floating"
    return np.isin(np.arange(len(kinds)), data[is_floating]), places[is_floating]


def _kinds(spec: NetlistSpec) -> Any:
    return np.repeat([k.kind for k in spec.layers.values()], [k.size for k in spec.layers.values()])


def read_masks(spec: NetlistSpec, reader: Reader) -> MaskFamily | None:
    if (masks := spec.masks) is None:
        return None
    samples, places = sample_places(spec, reader)
    with reader.at("masks", "lost"):
        if not samples.any():
            raise InputError("only floating neurons can be lost, and no column has one; remove it")
        drawer = _drawer(masks.lost, places, spec.mapping.image)
    with reader.at("masks", "runs"):
        limits.RUNS.check(masks.runs)
    after_samples = np.arange(len(samples)) > np.flatnonzero(samples)[-1]
    outputs = (_kinds(spec) == "floating") & after_samples
    return MaskFamily(samples, outputs, drawer, masks.runs, masks.noise, masks.limit, spec.seed)


def _drawer(lost: Any, places: Ints, image: list[int] | None) -> Drawer:
    size, word = len(places), lost.strip().lower() if isinstance(lost, str) else ""
    if type(lost) in (Table, list, np.ndarray):
        rows = numbers([list(lost)] if _is_one_row(lost) else lost, (None, size))
        if not len(rows) or not np.isin(rows, (0, 1)).all():
            raise InputError("a mask is a row with 1 for a lost neuron and 0 for another; mend it")
        return lambda runs, chip: rows[runs % len(rows)] == 1
    if match := _BURST.fullmatch(word):
        length = _count(int(match[1]), size)
        return lambda runs, chip: bursts(places, _dealt(size - length + 1, runs, chip), length)
    if match := _RECTANGLE.fullmatch(word):
        return _rectangles(match, places, image)
    share = float(match[1]) / 100 if (match := _SHARE.fullmatch(word)) else lost
    if isinstance(share, float) and 0 < share <= 1:
        lost = max(round(share * size), 1)
    if not isinstance(lost, int) or isinstance(lost, bool):
        raise InputError(
            f"{quoted(lost)} is no family of masks; use a count such as 8, a share such as '25%', "
            "'burst 6', 'rectangle 16x16', or a file with 1 for each lost neuron"
        )
    count = _count(lost, size)

    def at_random(runs: Ints, chip: Chip) -> Bools:
        draws = chip.uniform(Purpose.MASK, runs[:, None], np.arange(size))
        return np.asarray(draws <= np.partition(draws, count - 1)[:, count - 1, None])

    return at_random


def _is_one_row(lost: Any) -> bool:
    return not isinstance(lost, Table) and len(lost) > 0 and np.isscalar(lost[0])


def _count(lost: int, size: int) -> int:
    if not 1 <= lost <= size:
        raise InputError(f"{lost:,} of {size:,} neurons cannot be lost; use from 1 to {size:,}")
    return lost


def _dealt(choices: int, runs: Ints, chip: Chip) -> Ints:
    """One of so many choices for each run, from a shuffled deck."""
    return np.argsort(chip.uniform(Purpose.MASK, np.arange(choices)))[runs % choices]


def bursts(places: Ints, starts: Ints, length: int) -> Bools:
    """A mask for each start, which loses so many samples in a row of the user's table.

    >>> bursts(np.array([0, 2, 1, 3]), np.array([0, 2]), 2).astype(int).tolist()
    [[1, 0, 1, 0], [0, 1, 0, 1]]
    """
    after_start = np.argsort(np.argsort(places)) - starts[:, None]
    return np.asarray((after_start >= 0) & (after_start < length))


def _rectangles(match: re.Match[str], places: Ints, image: list[int] | None) -> Drawer:
    if image is None:
        raise InputError("a rectangle needs the pictures' shape; set mapping.image")
    size, shape = np.array([int(match[1]), int(match[2])]), np.array(image[:2])
    corner = np.array([int(match[3] or 0), int(match[4] or 0)])
    if not size.all() or (corner + size > shape).any():
        raise InputError(f"it does not fit pictures of {image[0]}x{image[1]}; use a smaller one")
    pixels = np.stack(np.divmod(places // math.prod(image[2:]), image[1]))
    room = np.ones(2, int) if match[3] else shape - size + 1

    def anywhere(runs: Ints, chip: Chip) -> Bools:
        corners = corner + np.stack(np.divmod(_dealt(int(room.prod()), runs, chip), room[1]), 1)
        inside = pixels - corners[:, :, None]
        return np.asarray(((inside >= 0) & (inside < size[:, None])).all(axis=1))

    return anywhere


def sample_masks(spec: NetlistSpec, reader: Reader) -> Bools | None:
    """Some masks of the netlist's family, or else of its stimulus; None if it has neither."""
    if family := read_masks(spec, reader):
        return family.draw(_SAMPLED)
    kinds, stimulus = _kinds(spec), spec.stimulus
    visible = kinds != "hidden"
    try:
        if isinstance(stimulus, Table):
            stimulus = stimulus.grid(None, [int(visible.sum())], blanks=True).numbers()
        rows = np.atleast_2d(np.asarray(stimulus, float))
    except (TypeError, ValueError):  # Frames in time, or a fault that reading it will report.
        return None
    if stimulus is None or rows.shape[1:] != (visible.sum(),) or not len(rows):
        return None
    lost = np.zeros((min(len(rows), _SAMPLED), len(kinds)), bool)
    lost[:, visible] = np.isnan(rows[evenly(len(rows), _SAMPLED)])
    return lost
