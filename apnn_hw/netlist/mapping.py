"""`[mapping]`: from the columns of a user's table to neurons, and back to classes and pictures.

The neurons that are not hidden hold, in order: the constant, the `columns`, and the classes.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Bools, Floats, Ints, row_blocks
from apnn_hw.errors import InputError, located, quoted, suggestion
from apnn_hw.files import Grid
from apnn_hw.files.cells import number
from apnn_hw.files.writing import csv_text
from apnn_hw.netlist.column import (
    Column,
    Label,
    as_label,
    class_outputs,
    columns_named,
    is_gap,
    without_label,
)
from apnn_hw.netlist.netlist import Netlist
from apnn_hw.netlist.values import Reader

__all__ = ["NO_CLASS", "ColumnMap", "column_map", "columns_in_order"]

NO_CLASS = -1


def _by_spelling(names: Sequence[Label]) -> dict[str, int]:
    """The place of each name. A name such as `+` comes back from a CSV file as `'+`."""
    return {spelt(str(name)): n for spelt in (csv_text, str) for n, name in enumerate(names)}


def columns_in_order(count: int, label: int | None) -> Ints:
    """The default `columns`: the first ones, passing over the label."""
    return np.arange(count) + (label is not None and np.arange(count) >= label)


@dataclass(frozen=True, eq=False)
class ColumnMap:
    """A neuron holds (value − offset) / scale. Arrays have an entry for each of `columns`."""

    columns: Ints
    offset: Floats
    scale: Floats
    names: tuple[str, ...] | None = None
    constant: float | None = None
    label: int | None = None
    classes: tuple[Label, ...] = ()
    readout: str = "largest"
    image: tuple[int, ...] | None = None
    white: float | None = None
    categories: tuple[str, ...] = ()
    """If there are any: the text for which each neuron is 1, and "" where it holds a number."""
    units: tuple[str, ...] = ()
    """If there are any: what may be written with each neuron's numbers, such as "kg"."""
    fill: Floats | None = None
    """What stands in for a gap in an input, in the table's units."""

    @property
    def data(self) -> slice:
        """Where the `columns` stand in a pattern."""
        first = int(self.constant is not None)
        return slice(first, first + len(self.columns))

    @property
    def width(self) -> int:
        """The fewest columns that a table needs."""
        if self.names:
            return len(self.names)
        return max(int(self.columns.max(initial=0)), self.label or 0) + 1

    @property
    def used(self) -> Ints:
        """The columns that are not left out."""
        return self.columns if self.label is None else np.append(self.columns, self.label)

    def patterns(self, grid: Grid, notes: list[str], inputs: Bools) -> Floats:
        """A row of neurons for each of the table's. Gaps in the neurons `inputs` are filled."""
        patterns = self.unscaled(grid, notes, np.arange(grid.shape[0]))
        present = self._places(grid)[self.columns] >= 0
        self.fill_and_scale(patterns, notes, inputs[self.data] & present)
        return patterns

    def unscaled(self, grid: Grid, notes: list[str], rows: Ints) -> Floats:
        """These rows in the table's units. NaN stands for a gap, or a column that it lacks."""
        places = self._places(grid)
        neurons_in_all = self.data.stop + class_outputs(len(self.classes))
        with located(grid.source):
            limits.VALUES.check(len(rows) * neurons_in_all)
        patterns = np.empty((len(rows), neurons_in_all))
        patterns[:, : self.data.start], patterns[:, self.data.stop :] = self.constant, np.nan
        data, sources = patterns[:, self.data], places[self.columns]
        for block in row_blocks(*data.shape):
            data[block] = grid.values[rows[block]].take(sources, axis=1)
        is_category = np.broadcast_to(np.array(self.categories or "") != "", len(sources))
        has_text = is_category | np.take(grid.is_text.any(axis=0), sources)
        for source in np.unique(sources[has_text]).tolist():
            neurons, column = np.flatnonzero(sources == source), Column(grid, source)
            if source >= 0 and is_category[neurons[0]]:
                data[:, neurons] = self._one_hot(column, neurons, notes)[rows]
            elif source >= 0:
                unit = self.units[neurons[0]] if self.units else ""
                data[:, neurons[0]] = column.numbers(unit)[rows]
        data[:, sources < 0] = np.nan
        for row, neuron in np.argwhere(np.isinf(data))[:1].tolist():
            place = grid.place(rows[row], sources[neuron])
            raise InputError(f"{place}: {data[row, neuron]} is not a finite number; replace it")
        if self.label is not None and places[self.label] >= 0:
            label = Column(grid, int(places[self.label]))
            patterns[:, self.data.stop :] = self._bipolar(label)[rows]
        return patterns

    def fill_and_scale(self, patterns: Floats, notes: list[str], fillable: Bools) -> None:
        """Bring `unscaled` patterns to the neurons' units, in place."""
        data = patterns[:, self.data]
        if self.fill is not None and (gaps := np.isnan(data) & fillable).any():
            np.copyto(data, self.fill, where=gaps)
            where = columns_named(self.names, self.columns[gaps.any(axis=0)].tolist())
            notes.append(f"gaps in {where} ({gaps.sum():,} in all) are filled with the stored mean")
        data -= self.offset
        data /= self.scale

    def _one_hot(self, column: Column, neurons: Ints, notes: list[str]) -> Bools:
        place_of = _by_spelling([self.categories[neuron] for neuron in neurons])
        if strangers := sorted(t for t in set(column.texts) - place_of.keys() if not is_gap(t)):
            notes.append(f"{column}: {quoted(strangers[0])} is new, and counts as no category")
        return np.equal.outer([place_of.get(t, -1) for t in column.texts], range(len(neurons)))

    def _places(self, grid: Grid) -> Ints:
        """Where each of our columns is in this table, or −1."""
        header, found = grid.header, grid.shape[1]
        if self.names and header and set(self.names) & set(header):
            column_of = {name: column for column, name in enumerate(header)}
            places = np.array([column_of.get(name, -1) for name in self.names])
            strangers = [name for name in header if name not in self.names]
            if len(column_of) < found:
                raise InputError(f"{grid.source}: two columns have one name; rename one")
            if strangers and (places[self.used] < 0).any():
                raise InputError(
                    f"{grid.source}: unknown column {quoted(strangers[0])}; "
                    f"{suggestion(strangers[0], set(self.names) - set(header))}"
                )
            return places
        places = np.arange(self.width)
        # Columns at the end that were left out, such as remarks, need not be there.
        is_cut_short = self.used.max() < found < self.width
        if is_cut_short and (found < self.width - 1 or self._holds_classes(grid)):
            return np.where(places < found, places, -1)
        if self.label is not None and found == self.width - 1:
            return np.insert(places[:-1], self.label, -1)
        if found != self.width:
            hint = "it looks transposed" if grid.shape[0] == self.width else "check the file"
            raise InputError(
                f"{grid.source}: it has {found} columns, but the netlist's patterns have "
                f"{self.width}; {hint}"
            )
        return places

    def _holds_classes(self, grid: Grid) -> bool:
        with suppress(InputError):
            return self.label is None or self._bipolar(Column(grid, self.label)).size > 0
        return False

    def _bipolar(self, column: Column) -> Floats:
        place_of = _by_spelling(self.classes)
        outputs = np.full((len(column.values), len(self.classes)), -1.0)
        # Whole numbers need no looking up in a large file's text.
        is_plain = column.is_whole and set(column.labels) <= set(self.classes)
        for row, text in enumerate(map(str, column.labels) if is_plain else column.texts):
            value = number(text)
            place = place_of.get(
                text, place_of.get(str(text if value is None else as_label(value)))
            )
            if place is not None:
                outputs[row, place] = 1
            elif is_gap(text):
                outputs[row] = np.nan
            else:
                raise InputError(
                    f"{column.grid.place(row, column.index)}: the netlist has no class "
                    f"{quoted(text)}; {suggestion(text, map(str, self.classes))}"
                )
        return outputs[:, -class_outputs(len(self.classes)) :]

    def class_numbers(self, patterns: Floats) -> Ints:
        """Each row's place in `classes`; `NO_CLASS` where the outputs single out none."""
        outputs = patterns[:, self.data.stop :]
        if outputs.shape[1] == 1:
            chosen = np.c_[outputs < 0, outputs >= 0]
        elif self.readout == "sign":
            chosen = outputs >= 0
        else:
            chosen = outputs == outputs.max(axis=1, keepdims=True)
        return np.where(chosen.sum(axis=1) == 1, chosen.argmax(axis=1), NO_CLASS)

    def pictures(self, patterns: Floats) -> Floats:
        """Each row in the table's own units, as a picture. Pixels with no neuron are NaN."""
        assert self.image
        pixels = np.full((len(patterns), math.prod(self.image)), np.nan)
        places = without_label(self.columns, self.label)
        shown = places < pixels.shape[1]
        pixels[:, places[shown]] = (patterns[:, self.data] * self.scale + self.offset)[:, shown]
        return pixels.reshape(-1, *self.image)


def column_map(netlist: Netlist) -> ColumnMap:
    """A netlist's mapping, checked. With no `[mapping]`, each column is one neuron, unchanged."""
    spec, reader = netlist.spec.mapping, netlist.reader().within("mapping")
    visible = sum(layer.size for layer in netlist.spec.layers.values() if layer.kind != "hidden")
    with located(netlist.path):
        classes = _classes(spec.classes, reader)
        if (spec.label is None) == bool(classes):
            raise reader.refuse("label", "it goes together with classes; give both, or neither")
        size = visible - (spec.constant is not None) - class_outputs(len(classes))
        if size < 1:
            raise reader.refuse("classes", "they leave no neuron for a column; list fewer")
        given = columns_in_order(size, spec.label) if spec.columns is None else spec.columns
        columns = reader.numbers("columns", given, (size,))
        most = len(spec.names or ()) or 2**24
        used = np.r_[columns, [] if spec.label is None else [spec.label]]
        categories, units = tuple(spec.categories or ()), tuple(spec.units or ())
        for key, texts in ("categories", categories), ("units", units):
            if len(texts) not in (0, size):
                raise reader.refuse(key, f'list a text for each of {size} neurons, "" for none')
        # The neurons of a column's categories share that column.
        shared = {column for column, text in zip(columns, categories, strict=False) if text}
        distinct = len(set(used)) == len(used) - sum(map(bool, categories)) + len(shared)
        if (used % 1).any() or used.min() < 0 or used.max() >= most or not distinct:
            raise reader.refuse(
                "columns", f"with the label, they must be distinct whole numbers below {most:,}"
            )
        offset = reader.numbers("offset", spec.offset, (size,))
        scale = reader.numbers("scale", spec.scale, (size,))
        if not scale.all():
            raise reader.refuse("scale", "values cannot be divided by 0; use another number")
        mapping = ColumnMap(
            columns.astype(np.int64),
            offset,
            scale,
            tuple(spec.names) if spec.names else None,
            spec.constant,
            spec.label,
            classes,
            spec.readout,
            tuple(spec.image) if spec.image else None,
            spec.white,
            categories,
            units,
            None if spec.fill is None else reader.numbers("fill", spec.fill, (size,)),
        )
        if spec.image and (
            spec.image[2:] not in ([], [3]) or math.prod(spec.image) > mapping.width
        ):
            raise reader.refuse(
                "image", f"use [height, width] or [height, width, 3] within {mapping.width} columns"
            )
    return mapping


def _classes(written: object, reader: Reader) -> tuple[Label, ...]:
    if written is None:
        return ()
    listed = written.tolist() if isinstance(written, np.ndarray) else written
    if isinstance(listed, list) and all(isinstance(name, Label) for name in listed):
        classes = tuple(map(as_label, listed))
        if len(set(map(str, classes))) == len(classes) > 1:
            return classes
    raise reader.refuse("classes", "list two or more different names or numbers")
