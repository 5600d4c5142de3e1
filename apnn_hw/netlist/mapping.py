"""`[mapping]`: from the columns of a user's table to neurons, and back to classes and pictures.

The neurons that are not hidden hold, in order: the constant, the `columns`, and the classes.
"""

import math
from dataclasses import dataclass

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.errors import InputError, located, quoted, suggestion
from apnn_hw.files import csv_text
from apnn_hw.files.cells import number
from apnn_hw.files.patterns import Label, RawPatterns, as_label
from apnn_hw.netlist.netlist import Netlist
from apnn_hw.netlist.values import Reader

__all__ = ["NO_CLASS", "ColumnMap", "column_map", "columns_in_order"]

NO_CLASS = -1


def _class_outputs(classes: int) -> int:
    """Two classes share one bipolar output, which is +1 for the second. More have one each."""
    return 1 if classes == 2 else classes


def _via_csv(name: str) -> str:
    value = number(name)
    return csv_text(name) if value is None else str(as_label(value))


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

    def patterns(self, raw: RawPatterns) -> Floats:
        """A row for each of the table's. NaN stands for a blank, or a column that it lacks."""
        places, rows = self._places(raw), raw.grid.shape[0]
        patterns = np.full((rows, self.data.stop + _class_outputs(len(self.classes))), np.nan)
        patterns[:, : self.data.start] = self.constant
        present = places[self.columns] >= 0
        patterns[:, self.data][:, present] = raw.grid.numbers(
            places[self.columns[present]].tolist()
        )
        patterns[:, self.data] = (patterns[:, self.data] - self.offset) / self.scale
        if self.label is not None and places[self.label] >= 0:
            patterns[:, self.data.stop :] = self._bipolar(raw, int(places[self.label]))
        return patterns

    def _places(self, raw: RawPatterns) -> Ints:
        """Where each of our columns is in this table, or −1."""
        header, found = raw.grid.header, raw.grid.shape[1]
        if self.names and header and set(self.names) & set(header):
            column_of = {name: column for column, name in enumerate(header)}
            places = np.array([column_of.get(name, -1) for name in self.names])
            strangers = [name for name in header if name not in self.names]
            if len(column_of) < found:
                raise InputError(f"{raw.grid.source}: two columns have one name; rename one")
            if strangers and (places < 0).any():
                raise InputError(
                    f"{raw.grid.source}: unknown column {quoted(strangers[0])}; "
                    f"{suggestion(strangers[0], set(self.names) - set(header))}"
                )
            return places
        places = np.arange(self.width)
        if self.label is not None and found == self.width - 1:
            return np.insert(places[:-1], self.label, -1)
        if found != self.width:
            hint = "it looks transposed" if raw.grid.shape[0] == self.width else "check the file"
            raise InputError(
                f"{raw.grid.source}: it has {found} columns, but the netlist's patterns have "
                f"{self.width}; {hint}"
            )
        return places

    def _bipolar(self, raw: RawPatterns, column: int) -> Floats:
        names = list(map(str, self.classes))
        # A class such as + or 007 comes back from a CSV file in another spelling.
        number_of = {spelt(name): n for spelt in (_via_csv, str) for n, name in enumerate(names)}
        labels = raw.labels(column)
        outputs = np.full((len(labels), len(self.classes)), -1.0)
        for row, label in enumerate(labels):
            if label is None:
                outputs[row] = np.nan
            elif str(label) in number_of:
                outputs[row, number_of[str(label)]] = 1
            else:
                raise InputError(
                    f"{raw.grid.place(row, column)}: the netlist has no class {quoted(label)}; "
                    f"{suggestion(label, names)}"
                )
        return outputs[:, -_class_outputs(len(self.classes)) :]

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
        places = self.columns - (self.label is not None and self.columns > self.label)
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
        size = visible - (spec.constant is not None) - _class_outputs(len(classes))
        if size < 1:
            raise reader.refuse("classes", "they leave no neuron for a column; list fewer")
        given = columns_in_order(size, spec.label) if spec.columns is None else spec.columns
        columns = reader.numbers("columns", given, (size,))
        most = len(spec.names or ()) or 2**24
        used = np.r_[columns, [] if spec.label is None else [spec.label]]
        if (used % 1).any() or used.min() < 0 or used.max() >= most or len(set(used)) < len(used):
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
