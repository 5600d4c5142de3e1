"""From a table of patterns to a commented netlist."""

from dataclasses import dataclass, replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats
from apnn_hw.authoring.recipe import Material, Recipe, material
from apnn_hw.authoring.sizing import Sizing, sized
from apnn_hw.files import refuse_overwrite, together, write_csv
from apnn_hw.netlist import Netlist, Overrides, parse_value
from apnn_hw.netlist.column import Column, as_label
from apnn_hw.netlist.factoring import factored, fitted_to_rank
from apnn_hw.netlist.mapping import ColumnMap, columns_in_order
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Columns, Tabular, columns_of

__all__ = ["Draft", "new"]

_WORD_BITS = (16, 20, 24, 32)
_MOST_DEAD_BAND = 0.01

_ARCHITECTURES = {
    "layered": "The floating neurons iterate until they agree with the clamped ones.",
    "folded": "With no link from itself, the layer holds the steady state's weights: one step.",
    "one-step": "Each output is a network of its own, so its sign is right after the first edge.",
    "homogeneous": "Any neuron may be clamped or float, as each run's stimulus says.",
}
_COMMENTS = {
    "stimulus": "A row for each run. NaN leaves a neuron's clamp switch open.",
    "library.patterns": "A row for each pattern, and a column for each neuron that is not hidden.",
    "mapping": "How a table's columns become neurons. `run --test` and `learn` use it.",
    "mapping.columns": "The column, counting from 0, that each neuron holds.",
    "mapping.scale": "A neuron holds (value - offset) / scale.",
    "mapping.categories": "A neuron with a text here holds 1 where its column has it, or else 0.",
    "mapping.fill": "What stands in for a missing value, in the table's units.",
    "mapping.constant": "The first neuron always holds this.",
    "mapping.label": "The column whose classes are the last neurons, as +1 or -1.",
    "defaults.state_format": "A word length alone takes its binary point from the library; "
    '"float" is the ideal.',
    "defaults.period": "One clock for all, as fast as the logic is in the netlist's `technology`.",
    "masks": "Each run loses these neurons of a stored pattern, and clamps the rest.",
    "layers.c": "The coefficients. The interconnect is U U', in two stages through them.",
    "layers.x": "The clamped neurons.",
}


@dataclass(frozen=True)
class Draft(Tabular):
    netlist: Netlist
    notes: list[str]
    """The choices that were made for the user, in words."""
    test_file: Path | None
    """Where the patterns that were held out are."""

    def _columns(self) -> Columns:
        layers = self.netlist.circuit
        return columns_of({"layer": k.name, "kind": k.kind, "size": k.size} for k in layers)


@shows_progress
def new(
    patterns: Any,
    out: str | PathLike[str] | None = None,
    overrides: Overrides = (),
    *,
    progress: Progress = None,
    **options: Any,
) -> Draft:
    """Design a network for a table, an array or a folder of pictures, and save it as `out`.

    An option that is None is chosen to suit the patterns.

    Args:
        overrides: Netlist keys, which apply last.
        clamp: The known columns, such as "0:32", "p*" or "red..blue"; or "50%" at random.
        label: The column of classes, which become outputs of ±1.
        ignore: Columns to leave out.
        scale: "auto", "none", "peak", "range", "standard", or a number to divide by.
        constant: Whether to add an input of 1. By default there is one with a label.
        image: A pattern's shape, such as "8x8" or "8x8x3". Pictures are resized to it.
        hidden: "none", "tanh:N", "sigmoid:N", "sign:N", "product", "and" or "unity:exp,...".
            A list gives several layers.
        steepness: The standard deviation of a random hidden neuron's sum.
        radius: Add hidden neurons until the spectral radius is down to this.
        ridge: The λ of a least-squares fit, in place of exact recall.
        architecture: "layered", "folded", "one-step" or "homogeneous".
        input_links: Whether inputs are also linked straight to the outputs.
        relaxation: θ, or "optimal".
        box: Whether to keep the states within the library's range.
        factored: Whether to build U Uᵀ through a layer of coefficients.
        lost: What each run loses: 8, "25%", "burst 6" or "rectangle 16x16".
        hold_out: How many patterns to keep back for testing.
        seed: Fixes the split, the masks and the hidden neurons.

    >>> new([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], hidden="product").netlist
    <Netlist 'netlist', x: 2, h: 1, y: 1>
    """
    recipe = Recipe.of(options)
    made = material(patterns, recipe)
    path = None if out is None else Path(out)
    test_file = path.with_name(f"{path.stem}-test.csv") if path and recipe.hold_out else None
    sizing = sized(made, recipe)
    document, comments = _document(made, sizing, recipe)
    if recipe.factored:
        netlist = fitted_to_rank(factored(Netlist(document)).set(overrides), may_shrink=False)
    else:
        netlist = Netlist(document, overrides)
    made = replace(made, patterns=made.patterns[:0])  # The netlist has a copy of its own.
    del document
    netlist.require_recall()
    if netlist.library.is_tall:
        netlist.ideal.design  # noqa: B018 (Every run needs it, and will now find it kept.)
    _ = netlist.masks  # A family that does not fit is refused before anything is written.
    notes = [*made.notes, *sizing.notes, *netlist.circuit.notes]
    if path:
        read = [_path_of(patterns), *netlist.files, *map(_path_of, (recipe.clamp, recipe.ignore))]
        refuse_overwrite([path, test_file], read)
        with together():
            if test_file:
                _write_held_out(made, test_file)
            netlist.save(path, comments)
    return Draft(netlist, notes, test_file)


# So that `help` lists the options, which `Recipe` declares.
_OWN = list(signature(new).parameters.values())[:-1]
_OPTIONS = [each.replace(kind=each.KEYWORD_ONLY) for each in signature(Recipe).parameters.values()]
vars(new)["__signature__"] = signature(new).replace(parameters=_OWN + _OPTIONS)


def _path_of(source: Any) -> Path | None:
    return Path(source) if isinstance(source, (str, PathLike)) else None


def _write_held_out(made: Material, path: Path) -> None:
    """Numbers are written afresh, and labels and other text as they were spelt."""
    grid, mapping = made.held_out, made.mapping
    header = mapping.names or [f"c{column}" for column in range(grid.shape[1])]
    if (
        (np.abs(grid.values) < 2**53).all()
        and not (grid.values % 1).any()
        and not mapping.categories
    ):
        return write_csv(path, header, grid.values.astype(np.int64))  # Pixels, ten times as fast.
    spelt = np.isnan(grid.values).sum(axis=0) > 0
    spelt[mapping.columns] |= np.array(mapping.categories or "") != ""
    if mapping.label is not None:
        spelt[mapping.label] = True
    cells = grid.values.astype(object)
    for index in np.flatnonzero(spelt).tolist():
        cells[:, index] = Column(grid, index).texts
    return write_csv(path, header, (map(as_label, row) for row in cells))


def _document(
    made: Material, sizing: Sizing, recipe: Recipe
) -> tuple[dict[str, Any], dict[str, str]]:
    homogeneous, inputs = recipe.architecture == "homogeneous", int(made.closed[0].sum())
    comments = _COMMENTS | {
        "": f"A {recipe.architecture} network for {len(made.patterns):,} patterns from "
        f"{Path(made.source).name}, made by `apnn-hw new` with seed {recipe.seed}.\n"
        "`apnn-hw analyze` says what to expect of it, and `apnn-hw run` simulates it.",
        "layers.y": _ARCHITECTURES[recipe.architecture],
        "layers.y.ridge": "Ridge gives up exact recall for a fit that converges and generalizes.",
    }
    layers: dict[str, Any] = {} if homogeneous else {"x": {"kind": "input", "size": inputs}}
    for number, (asked, table) in enumerate(sizing.hidden, 1):
        name = f"h{number}" if len(sizing.hidden) > 1 else "h"
        layers[name], comments[f"layers.{name}"] = table, asked.description
    sources = [name for name in layers if name != "x" or recipe.input_links]
    sources += ["y"] * (recipe.architecture != "folded")
    floating = made.patterns if homogeneous else made.patterns[:, inputs:]
    theta, lost = recipe.relaxation, recipe.lost
    has_stimulus = homogeneous and lost is None
    layers["y"] = {
        "kind": "floating",
        "size": floating.shape[1],
        "training": "separate" if recipe.architecture == "one-step" else None,
        "ridge": sizing.ridge or None,
        "relaxation": parse_value(theta) if isinstance(theta, str) else theta,
        "box": [floating.min().item(), floating.max().item()] if recipe.box else None,
        "from": {source: {"weights": "projection"} for source in sources},
    }
    word = f"s{_word_bits(sizing.radius)}"
    return {
        "stimulus": np.where(made.closed, made.patterns, np.nan) if has_stimulus else None,
        "masks": None
        if lost is None
        else {"lost": parse_value(lost) if isinstance(lost, str) else lost},
        "library": {"patterns": made.patterns},
        "mapping": _mapping_table(made.mapping) or None,
        "defaults": {
            "state_format": word,
            "weight_format": word,
            "period": "auto",
            "latency": "auto",
        },
        "layers": layers,
    }, comments


def _word_bits(radius: float) -> int:
    """Rounding stops an iteration about 0.5 LSB / (1 − ρ) short. Three bits are above the point."""
    enough = (bits for bits in _WORD_BITS if 2.0 ** (2 - bits) <= _MOST_DEAD_BAND * (1 - radius))
    return next(enough, _WORD_BITS[-1])


def _mapping_table(mapping: ColumnMap) -> dict[str, Any]:
    """The keys that differ from their defaults."""

    def shortest(values: Floats, default: float) -> Floats | float | None:
        return values if np.ptp(values) else None if values[0] == default else values[0].item()

    in_order = (mapping.columns == columns_in_order(len(mapping.columns), mapping.label)).all()
    table = {
        "names": mapping.names,
        "columns": None if in_order else mapping.columns,
        "categories": mapping.categories or None,
        "units": mapping.units or None,
        "fill": mapping.fill,
        "offset": shortest(mapping.offset, 0),
        "scale": shortest(mapping.scale, 1),
        "constant": mapping.constant,
        "label": mapping.label,
        "classes": mapping.classes or None,
        "readout": mapping.readout if mapping.classes and mapping.readout != "largest" else None,
        "image": mapping.image,
        "white": mapping.white,
    }
    return {key: value for key, value in table.items() if value is not None}
