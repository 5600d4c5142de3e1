"""What a user asks of `new`, and the library and mapping that follow from it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.authoring.columns import Selection, clamp_masks, means, scaling, select_columns
from apnn_hw.authoring.features import categories_of, classes_of, guess_label, useless_content
from apnn_hw.errors import InputError, choose, located, quoted
from apnn_hw.files.grid import ExpectedShape, Grid
from apnn_hw.files.patterns import read_patterns
from apnn_hw.netlist.column import Column, columns_named
from apnn_hw.netlist.mapping import ColumnMap
from apnn_hw.netlist.values import LARGEST_VALUE

__all__ = ["ARCHITECTURES", "Material", "Recipe", "material"]

ARCHITECTURES = ("layered", "folded", "one-step", "homogeneous")


@dataclass(frozen=True)
class Recipe:
    """The options of `apnn-hw new`. Where one is None, it is chosen to suit the patterns."""

    clamp: Selection | None = None
    label: str | int | None = None
    ignore: Selection | None = None
    scale: str | float = "auto"
    constant: bool | None = None
    image: str | Sequence[int] | None = None
    hidden: str | int | Sequence[str | int] | None = None
    steepness: float = 1.0
    radius: float | None = None
    ridge: float | None = None
    architecture: str = "layered"
    input_links: bool = True
    relaxation: str | float | None = None
    box: bool = False
    factored: bool = False
    lost: str | int | float | None = None
    hold_out: int = 0
    seed: int = 0

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Recipe":
        known = [field.name for field in fields(cls)]
        options = {choose(key, known, "option"): value for key, value in options.items()}
        usual = "layered" if options.get("lost") is None else "homogeneous"
        kind = choose(options.get("architecture") or usual, ARCHITECTURES, "architecture")
        recipe = replace(cls(**options), architecture=kind)
        homogeneous = kind == "homogeneous"
        for option, is_bad, way_out in (
            ("steepness", not 0 < recipe.steepness < 1e6, "use a number above 0"),
            ("radius", recipe.radius is not None and not 0 < recipe.radius < 1, "use one below 1"),
            ("ridge", not 0 <= (recipe.ridge or 0) < LARGEST_VALUE, "use a number, 0 or more"),
            ("seed", not 0 <= recipe.seed < 2**62, "use a whole number, 0 or more"),
            ("radius", homogeneous and recipe.radius, "it needs a layered architecture"),
            ("input_links", homogeneous and not recipe.input_links, "it needs a layered one"),
            ("lost", recipe.lost is not None and not homogeneous, "it needs a homogeneous one"),
            ("lost", recipe.lost is not None and recipe.clamp is not None, "leave out --clamp"),
            ("factored", recipe.factored and kind in ("folded", "one-step"), "use a layered one"),
            ("relaxation", kind == "folded" and recipe.relaxation, "a folded network has no loop"),
        ):
            if is_bad:
                raise InputError(
                    f"{option}: {quoted(getattr(recipe, option))} is refused; {way_out}"
                )
        return recipe


@dataclass(frozen=True)
class Material:
    source: str
    mapping: ColumnMap
    patterns: Floats
    """The library, with a column for each neuron that is not hidden."""
    closed: Bools
    """Which of those neurons are clamped: one row, or one for each pattern."""
    held_out: Grid
    """The table's rows that are kept for testing."""
    notes: list[str]


def material(source: Any, recipe: Recipe) -> Material:
    with located("image"):
        image = _image_shape(recipe.image)
    grid, own_image, white = read_patterns(source, ExpectedShape(), image)
    image, notes = image or own_image, list(grid.notes)
    header, width = grid.header, grid.shape[1]
    usable = np.ones(width, bool)
    if recipe.ignore is not None:
        with located("ignore"):
            usable = ~select_columns(recipe.ignore, header, width)
    columns = [Column(grid, index) for index in range(width)]
    with located("label"):
        label = _label(columns, usable, recipe.label, notes)
        classes = classes_of(label, notes) if label else ()
    if label:
        usable[label.index] = False
    if image and math.prod(image) > width - bool(label):
        raise InputError(f"image: it has more pixels than the table's {width} columns; correct it")
    if not image:
        _leave_out_the_useless(columns, usable, label, recipe, notes)
    if not usable.any():
        raise InputError(f"{grid.source}: give at least one column of numbers or categories")
    stored, held_out = _split(grid, label, recipe, notes)
    with located("clamp"):
        masks = _clamps(header, recipe, usable, len(stored), bool(label), notes)

    sources, categories = _neurons([columns[i] for i in np.flatnonzero(usable)], notes)
    masks = masks[:, np.cumsum(usable)[sources] - 1]
    # A layered network lists its inputs first. A homogeneous one keeps the table's order.
    homogeneous = recipe.architecture == "homogeneous"
    order = np.argsort(~masks[0] & (not homogeneous), kind="stable")
    names = header if header and len(set(header)) == width else None
    if not names and usable.sum() + bool(label) < width:
        # Only the names show how wide a table is whose last columns are left out.
        names = tuple(f"c{column}" for column in range(width))
    units = tuple(columns[index].unit for index in sources[order])
    mapping = ColumnMap(
        columns=sources[order],
        offset=np.zeros(len(order)),
        scale=np.ones(len(order)),
        names=names,
        constant=1.0 if (label if recipe.constant is None else recipe.constant) else None,
        label=label.index if label else None,
        classes=classes,
        readout="sign" if recipe.architecture == "one-step" else "largest",
        image=image,
        white=white,
        categories=tuple(categories[i] for i in order) if any(categories) else (),
        units=units if any(units) else (),
    )
    patterns = mapping.unscaled(replace(grid, header=names), notes, stored)
    closed = np.zeros((len(masks), patterns.shape[1]), bool)
    closed[:, : mapping.data.start], closed[:, mapping.data] = True, masks[:, order]
    inputs = closed[0] & (not homogeneous)
    # A value that is to be recalled is never made up.
    if not (whole := ~np.isnan(patterns[:, ~inputs]).any(axis=1)).all():
        _note_left_out(grid, stored[~whole], len(stored), "a gap in what is to be recalled", notes)
        patterns, closed = patterns[whole], closed[whole] if len(closed) > 1 else closed
    mapping = _with_scales(mapping, patterns[:, mapping.data], recipe, inputs[mapping.data])
    mapping.fill_and_scale(patterns, notes, inputs[mapping.data])
    return Material(grid.source, mapping, patterns, closed, grid.part(held_out), notes)


def _label(
    columns: list[Column], usable: Bools, given: str | int | None, notes: list[str]
) -> Column | None:
    if given is None:
        return guess_label([column for column in columns if usable[column.index]], notes)
    chosen = np.flatnonzero(select_columns(given, columns[0].grid.header, len(columns)))
    if len(chosen) != 1:
        raise InputError(f"{quoted(given)} names {len(chosen)} columns; name one")
    return columns[int(chosen[0])]


def _leave_out_the_useless(
    columns: list[Column], usable: Bools, label: Column | None, recipe: Recipe, notes: list[str]
) -> None:
    """Clear `usable` for names, remarks and row numbers. Numbers that `clamp` names are kept."""
    # With no label, a count may be the variable of a function, unless the table is wide.
    header = columns[0].grid.header
    doubted = usable & (usable.sum() > (1 if label else 4))
    if recipe.clamp is not None and not str(recipe.clamp).strip().endswith("%"):
        with located("clamp"):
            doubted &= ~select_columns(recipe.clamp, header, len(columns))
    left_out: dict[str, list[int]] = {}
    for index in np.flatnonzero(usable).tolist():
        if content := useless_content(columns[index], label, may_number_rows=doubted[index]):
            left_out.setdefault(content, []).append(index)
            usable[index] = False
    for content, indices in left_out.items():
        way_back = "; name it in --clamp to keep it" * content.endswith("numbers")
        notes.append(f"left out {columns_named(header, indices)}, with {content}{way_back}")


def _split(grid: Grid, label: Column | None, recipe: Recipe, notes: list[str]) -> tuple[Ints, Ints]:
    """The rows to store and the rows to hold out. Each class keeps a row to learn from."""
    order = np.random.default_rng(recipe.seed).permutation(grid.shape[0])
    if label and not (known := np.array([label.labels[row] is not None for row in order])).all():
        _note_left_out(grid, order[~known], len(order), "no label", notes)
        order = order[known]
    last_of_class = {label.labels[row] if label else None: row for row in order.tolist()}
    spare = order[~np.isin(order, list(last_of_class.values()))]
    if not 0 <= recipe.hold_out <= len(spare):
        raise InputError(
            f"hold_out: there are {len(order)} patterns; keep from 0 to {len(spare)} of them"
        )
    return np.setdiff1d(order, spare[: recipe.hold_out]), np.sort(spare[: recipe.hold_out])


def _note_left_out(grid: Grid, rows: Ints, of: int, fault: str, notes: list[str]) -> None:
    first = f"{grid.row_noun} {grid.file_rows[rows.min(), 0]}"
    if len(rows) == of:
        raise InputError(
            f"{grid.source}, {first}: this and every other row has {fault}; fill it in"
        )
    others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
    notes.append(f"left out {first}{others}, with {fault}")


def _neurons(columns: list[Column], notes: list[str]) -> tuple[Ints, list[str]]:
    """Each neuron's column, and its category, which is "" in a column of numbers."""
    neurons = []
    for column in columns:
        categories = [""] if column.is_numeric else categories_of(column)
        if not categories:
            column.numbers("")  # This refuses the text among a picture's pixels.
        alike = Counter(category.casefold().strip(" .") for category in categories)
        for name in (name for name, count in alike.items() if count > 1):
            notes.append(f"{column} spells {quoted(name)} in several ways, which are kept apart")
        neurons += [(column.index, category) for category in categories]
    if encoded := [column.index for column in columns if not column.is_numeric]:
        where = columns_named(columns[0].grid.header, encoded)
        notes.append(f"each category in {where} gets a neuron, which holds 1 or 0")
    return np.array([index for index, _ in neurons]), [category for _, category in neurons]


def _with_scales(mapping: ColumnMap, data: Floats, recipe: Recipe, inputs: Bools) -> ColumnMap:
    """The mapping with its offsets, scales and fills. A category's neuron stays at 0 or 1."""
    numeric = np.array(mapping.categories) == "" if mapping.categories else slice(None)
    if max(-np.fmin.reduce(data, axis=None), np.fmax.reduce(data, axis=None)) > LARGEST_VALUE:
        raise InputError("a number in the table is too large; keep each below 1e100")
    offset, scale, labelled = mapping.offset.copy(), mapping.scale.copy(), bool(mapping.classes)
    with located("scale"):
        offset[numeric], scale[numeric] = scaling(
            data[:, numeric], recipe.scale, is_picture=bool(mapping.image), labelled=labelled
        )
    # A table of measurements will have gaps sooner or later, even if these rows have none.
    fills = inputs.any() and ((labelled and not mapping.image) or np.isnan(data).any())
    return replace(mapping, offset=offset, scale=scale, fill=means(data) if fills else None)


def _image_shape(given: str | Sequence[int] | None) -> tuple[int, ...] | None:
    if given is None:
        return None
    text = given if isinstance(given, str) else "x".join(map(str, given))
    if not re.fullmatch(r"[1-9]\d{0,5}[x×][1-9]\d{0,5}([x×]3)?", text.strip().lower()):
        raise InputError(f"{quoted(given)} is no shape; write height x width, as 8x8, or 8x8x3")
    return tuple(map(int, re.findall(r"\d+", text)))


def _clamps(
    header: Sequence[str] | None,
    recipe: Recipe,
    usable: Bools,
    rows: int,
    labelled: bool,
    notes: list[str],
) -> Bools:
    homogeneous, columns, asked = recipe.architecture == "homogeneous", usable.sum(), recipe.clamp
    if asked is None and labelled:
        return np.ones((1, columns), bool)
    if asked is None and not homogeneous:
        masks = np.arange(columns)[None] < columns / 2
        notes.append(f"the first {masks.sum()} columns are clamped; --clamp chooses others")
    else:
        if asked is None and recipe.lost is None:
            notes.append("each run clamps a random half of the columns; --clamp chooses others")
        selection, rows = "50%" if asked is None else asked, rows if homogeneous else 1
        masks = clamp_masks(selection, header, usable, rows, recipe.seed)
    if not masks.any() or (masks.all() and not labelled):
        raise InputError(
            f"{masks[0].sum()} of the {columns} columns are clamped; clamp at least one, and "
            "leave one, or a label, to be recalled"
        )
    return np.asarray(masks)
