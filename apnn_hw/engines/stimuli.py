"""What each run clamps, and when."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.arithmetic.units import NEVER
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.errors import InputError, located, quoted
from apnn_hw.files import Grid, Table, read_table
from apnn_hw.files.grid import NO_REMARKS
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.values import LARGEST_VALUE

__all__ = ["Stimuli", "damaged_patterns", "final_clamps", "read_stimuli"]

_TIME_COLUMN = re.compile(r"time(?:[ _]?[(\[]?([munpfµ]?s)[)\]]?)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Stimuli:
    """Each run is a sequence of *frames*. A frame sets every clamp switch; the first is at 0."""

    neurons: Ints
    """The neuron that each column clamps."""
    values: Floats
    """By run, frame and column. NaN is an open switch."""
    times_ps: Ints
    """By run and frame. A run with fewer frames than others ends in `NEVER`."""
    numbers: Ints
    """Each run's number, which keys its random draws."""
    is_library: bool = False
    patterns: Ints | None = None
    """The row of the library that each run is a damaged copy of, if that is known."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, runs: Ints | Bools | slice) -> "Stimuli":
        values, times_ps, numbers = self.values[runs], self.times_ps[runs], self.numbers[runs]
        patterns = None if self.patterns is None else self.patterns[runs]
        return Stimuli(self.neurons, values, times_ps, numbers, patterns=patterns)

    @classmethod
    def steady(cls, neurons: Ints, rows: Floats) -> "Stimuli":
        runs = len(rows)
        return cls(neurons, rows[:, None], np.zeros((runs, 1), np.int64), np.arange(runs))

    @classmethod
    def of_clamps(cls, circuit: Circuit, clamps: Floats) -> "Stimuli":
        """Steady runs, from rows with a column for every neuron, hidden ones included."""
        neurons = np.flatnonzero(circuit.visible)
        return cls.steady(neurons, clamps[:, neurons])

    @cached_property
    def last_ps(self) -> Ints:
        """When each run's last frame starts."""
        return np.asarray(np.where(self.times_ps < NEVER, self.times_ps, 0).max(axis=1))

    def frame_at(self, time_ps: Ints) -> Ints:
        return np.asarray(np.count_nonzero(self.times_ps <= time_ps[:, None], axis=1) - 1)

    def clamps_at(self, time_ps: Ints, size: int) -> Floats:
        """For each run, every neuron's stimulus at that run's time."""
        clamps = np.full((len(self), size), np.nan)
        clamps[:, self.neurons] = self.values[np.arange(len(self)), self.frame_at(time_ps)]
        return clamps

    def final_clamps(self, size: int) -> Floats:
        return self.clamps_at(self.last_ps, size)

    def row(self, row: int) -> "Stimuli":
        """One run alone, which keeps its number."""
        if not 0 <= row < len(self):
            raise InputError(f"there is no row {row}; use one from 0 to {len(self) - 1}")
        return self[row : row + 1]

    def with_frames_at(self, times_ps: Ints) -> "Stimuli":
        """The same stimuli, with more frames that change nothing."""
        extra = np.broadcast_to(times_ps, (len(self), len(times_ps)))
        merged = np.hstack([self.times_ps, extra])
        limits.VALUES.check(merged.size * len(self.neurons))
        order = np.argsort(merged, axis=1, kind="stable")
        own = np.maximum.accumulate(np.where(order < self.times_ps.shape[1], order, 0), axis=1)
        values = np.take_along_axis(self.values, own[:, :, None], axis=1)
        return replace(self, values=values, times_ps=np.take_along_axis(merged, order, axis=1))


def read_stimuli(netlist: Netlist, given: Any = None, first_run: int = 0) -> Stimuli:
    """Stimuli from an array, a file, a mapping of times to arrays, or else the netlist itself."""
    if not isinstance(first_run, (int, np.integer)) or not 0 <= first_run < 2**62:
        raise InputError(f"first_run: {quoted(first_run)} is not a run's number; use 0 or more")
    stimuli = _read(netlist, given)
    if not len(stimuli):
        raise InputError("the stimuli have no rows; give a row for each run")
    limits.RUNS.check(len(stimuli))
    limits.VALUES.check(stimuli.times_ps.size * netlist.circuit.size)
    return replace(stimuli, numbers=stimuli.numbers + first_run) if first_run else stimuli


def final_clamps(netlist: Netlist, given: Any = None) -> Floats:
    """Each neuron's stimulus at the end of each run, which is NaN where its switch is open."""
    return read_stimuli(netlist, given).final_clamps(netlist.circuit.size)


def _read(netlist: Netlist, given: Any) -> Stimuli:
    circuit = netlist.circuit
    if isinstance(given, Stimuli):
        return given
    if given is None and netlist.masks:
        return damaged_patterns(netlist)
    if given is None and netlist.spec.stimulus is not None:
        with located(netlist.path), located("stimulus"):
            return _read(netlist, netlist.spec.stimulus)
    if given is None:
        with located(netlist.path):
            return _from_library(netlist)
    if isinstance(given, (str, PathLike)):
        given = read_table(Path(given))
    if isinstance(given, Table):
        return _from_table(netlist, given)
    with located("stimuli"):
        if isinstance(given, Mapping):
            return _from_mapping(netlist, given)
        return Stimuli.steady(*_from_array(circuit, given))


def damaged_patterns(netlist: Netlist, runs: int | None = None, seed: int | None = None) -> Stimuli:
    """The library's patterns in turn, each with the noise and one mask of the netlist's family."""
    family, library, visible = netlist.masks, netlist.library, netlist.circuit.visible
    assert family is not None
    if not len(library):
        with located(netlist.path):
            raise InputError("masks: there are no patterns to mask; add [library] with patterns")
    lost = family.draw(runs, seed)
    patterns = np.arange(len(lost)) % len(library)
    rows = np.where(
        lost, np.nan, library.ideal_rows(patterns) + family.input_noise(len(lost), seed)
    )
    neurons = np.flatnonzero(visible & ~lost.all(axis=0))
    return replace(Stimuli.steady(neurons, rows[:, neurons]), patterns=patterns)


def _from_library(netlist: Netlist) -> Stimuli:
    inputs = np.flatnonzero(netlist.circuit.mask("input"))
    patterns = netlist.library.ideal
    if len(inputs) and len(patterns):
        return replace(Stimuli.steady(inputs, patterns[:, inputs]), is_library=True)
    if len(inputs) or len(patterns):
        cause = "no library to recall" if len(inputs) else "no input layer to say what is clamped"
        raise InputError(f"there is {cause}; give a stimulus, with a row for each run")
    return Stimuli.steady(inputs, np.zeros((1, 0)))


def _columns(circuit: Circuit) -> dict[int, Ints]:
    """The neurons that the columns stand for, by the number of columns."""
    choices = [np.flatnonzero(circuit.mask(*kinds)) for kinds in (["input"], ["input", "floating"])]  # type: ignore[arg-type]
    return {len(neurons): neurons for neurons in choices if len(neurons)}


def _check(circuit: Circuit, neurons: Ints, rows: Floats, grid: Grid | None = None) -> None:
    for bad, cause in (
        (
            np.abs(rows) > LARGEST_VALUE,
            "cannot take so large a value; use a finite one below 1e100",
        ),
        (np.isnan(rows) & circuit.mask("input")[neurons], "is an input, so it needs a value"),
    ):
        if bad.any():
            row, column = np.argwhere(bad)[0].tolist()
            place = grid.place(row, column) if grid else f"row {row}, column {column}"
            raise InputError(f"{place}: {circuit.names[neurons[column]]} {cause}")


def _from_array(circuit: Circuit, given: Any) -> tuple[Ints, Floats]:
    try:
        if np.iscomplexobj(given):
            raise TypeError
        rows = np.atleast_2d(np.asarray(given, float))
    except (TypeError, ValueError, OverflowError):
        raise InputError("this is not a table of real numbers; give a row for each run") from None
    columns = _columns(circuit)
    if rows.ndim != 2 or rows.shape[1] not in columns:
        way_out = "it looks transposed" if len(rows) in columns else "give a row for each run"
        raise InputError(
            f"the shape is {' × '.join(map(str, rows.shape))}, but rows need "
            f"{' or '.join(map(str, columns))} values; {way_out}"
        )
    neurons = columns[rows.shape[1]]
    used = _used_columns(circuit, neurons, rows)
    # This is a copy too, so that a result's replays do not follow later edits of the array.
    kept = rows.copy() if used.all() else rows.compress(used, axis=1)
    if not _is_plain(kept):
        _check(circuit, neurons, rows)
    return neurons[used], kept


def _used_columns(circuit: Circuit, neurons: Ints, rows: Floats) -> Bools:
    """A switch that no run closes need not be simulated."""
    inputs = circuit.mask("input")[neurons]
    return inputs if inputs.all() else inputs | ~np.isnan(rows).all(axis=0)


def _is_plain(rows: Floats) -> bool:
    return bool(rows.min(initial=0) >= -LARGEST_VALUE and rows.max(initial=0) <= LARGEST_VALUE)


def _from_mapping(netlist: Netlist, given: Mapping[Any, Any]) -> Stimuli:
    circuit, frames = netlist.circuit, {}
    for time, rows in given.items():
        time_ps = parse_time(time, netlist.spec.time_unit)
        if time_ps in frames:
            raise InputError(f"{quoted(time)} is given twice; remove one")
        with located(f"at {quoted(time)}"):
            frames[time_ps] = _from_array(circuit, rows)
    if 0 not in frames:
        raise InputError("nothing is given for time 0; add the key 0")
    neurons = np.unique(np.concatenate([neurons for neurons, _ in frames.values()]))
    runs = max(len(rows) for _, rows in frames.values())
    limits.VALUES.check(runs * len(frames) * len(neurons))
    values = np.full((runs, len(frames), len(neurons)), np.nan)
    for frame, time_ps in enumerate(sorted(frames)):
        own, rows = frames[time_ps]
        if len(rows) not in (1, runs):
            raise InputError(
                f"one time has {len(rows)} rows and another {runs}; give each the same"
            )
        values[:, frame, np.searchsorted(neurons, own)] = rows
    return Stimuli(neurons, values, np.tile(sorted(frames), (runs, 1)), np.arange(runs))


def _from_table(netlist: Netlist, table: Table) -> Stimuli:
    circuit, header = netlist.circuit, table.header or ()
    columns, leading = _columns(circuit), _leading_columns(header)
    data_width = table.nearest(NO_REMARKS).shape[1] if len(header) > 1 else len(header)
    with located(table.path):
        named = _named_neurons(circuit, header[leading:], data_width - leading)
    if named is not None:
        columns = {len(named): named}
    elif len(header) - leading not in columns:
        leading = 0
    needs_a_value = leading > 0 or circuit.mask("input").any()
    widths = [leading + width for width in columns]
    grid = table.grid(None, widths, blanks=True, empty_rows=not needs_a_value)
    data = grid.part(columns=slice(leading, None))
    neurons, rows = columns[data.shape[1]], data.numbers()
    _check(circuit, neurons, rows, data)
    order = np.argsort(neurons)
    order = order[_used_columns(circuit, neurons, rows)[order]]
    neurons, rows = neurons[order], rows.take(order, axis=1)
    if not leading:
        return Stimuli.steady(neurons, rows)
    unit = _TIME_COLUMN.fullmatch(header[leading - 1])
    unit_name = (unit and unit[1]) or netlist.spec.time_unit
    return _timed(grid, leading, unit_name, neurons, rows)


def _leading_columns(header: Sequence[str]) -> int:
    """How many of the first columns say when, and not what: `time`, or `run` and `time`."""
    count = 1 + (len(header) > 1 and header[0].lower() == "run")
    return count if header and _TIME_COLUMN.fullmatch(header[count - 1]) else 0


def _named_neurons(circuit: Circuit, header: Sequence[str], data_width: int) -> Ints | None:
    """The neuron of each column, if the header names neurons. Those left out stay open.

    The columns from `data_width` on hold only words, and are remarks unless they name neurons.
    """
    visible = np.flatnonzero(circuit.visible)
    known = {circuit.names[neuron].lower(): neuron for neuron in visible}
    known |= {circuit.names[neuron]: neuron for neuron in visible}
    neurons = [known.get(name, known.get(name.lower(), -1)) for name in header]
    if max(neurons, default=-1) < 0:
        return None
    if max(neurons[data_width:], default=0) < 0:
        del neurons[data_width:]
    if -1 in neurons:
        name = header[neurons.index(-1)]
        way_out = "make it the first" if _TIME_COLUMN.fullmatch(name) else "remove or rename it"
        raise InputError(
            f"column {quoted(name)} is not an input or floating neuron, as the other columns are; "
            f"{way_out}"
        )
    counts = np.bincount(np.array(neurons), minlength=circuit.size)
    for wrong, cause in (
        (counts > 1, "has two columns; remove one"),
        ((counts == 0) & circuit.mask("input"), "is an input, and has no column; add one"),
    ):
        if wrong.any():
            raise InputError(f"{circuit.names[wrong.argmax()]} {cause}")
    return np.array(neurons)


def _timed(grid: Grid, leading: int, unit: str | None, neurons: Ints, rows: Floats) -> Stimuli:
    """Rows with a time each, and perhaps the name of their run before it."""
    cells = grid.part(columns=slice(leading)).cells()
    runs: dict[object, list[tuple[int, int]]] = {}
    for row, (*run, time) in enumerate(cells.tolist()):
        frames = runs.setdefault(str(run), [])
        try:
            if run and run[0] != run[0]:
                raise InputError("the run is empty; fill it in")
            time_ps = parse_time(time, unit)
            if (time_ps <= frames[-1][0]) if frames else time_ps:
                raise InputError(
                    f"{quoted(time)} is out of order; a run's times start at 0 and rise"
                )
        except InputError:
            with located(grid.place(row, leading - 1)):
                raise
        frames.append((time_ps, row))
    most = max(map(len, runs.values()))
    limits.VALUES.check(len(runs) * most * len(neurons))
    padded = np.array([f + [(NEVER, f[-1][1])] * (most - len(f)) for f in runs.values()])
    return Stimuli(neurons, rows[padded[:, :, 1]], padded[:, :, 0].copy(), np.arange(len(runs)))
