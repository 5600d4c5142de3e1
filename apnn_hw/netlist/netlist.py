"""The `Netlist` that users load, build, change and save."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from apnn_hw.arrays import Bools, Floats
from apnn_hw.circuit import Circuit
from apnn_hw.errors import InputError, located
from apnn_hw.files import Table
from apnn_hw.hardware.technology import Technology, load_technology
from apnn_hw.netlist import elaborate
from apnn_hw.netlist.defaults import check
from apnn_hw.netlist.document import (
    NETWORK_TABLES,
    Document,
    canonical,
    digest,
    dotted,
    leaves,
)
from apnn_hw.netlist.edit import Edit
from apnn_hw.netlist.keys.roles import Role
from apnn_hw.netlist.library import Library
from apnn_hw.netlist.masks import MaskFamily, read_masks
from apnn_hw.netlist.overrides import Overrides, overridden
from apnn_hw.netlist.training import Trained
from apnn_hw.netlist.values import Reader
from apnn_hw.theory.training import rank

__all__ = ["Netlist"]

_ORIGIN_COMMENT = (
    "[origin] is the network that this one was made from, and that its errors are measured against."
)


class Netlist:
    """A circuit's description. It never changes: `set` gives a new one.

    `document` has the keys of a netlist file, with NumPy or SciPy sparse arrays wherever a file
    may have an array.

    >>> wire = Netlist({"layers": {
    ...     "x": {"kind": "input", "size": 2},
    ...     "y": {"kind": "floating", "size": 1, "from": {"x": {"weights": [[1, 1]]}}},
    ... }})
    >>> str(wire.set({"defaults.weight_format": "s8"}).circuit["y"].blocks[0].formats[0])
    's8f6'
    """

    def __init__(
        self, document: Mapping[str, Any], overrides: Overrides = (), *, path: Path | None = None
    ) -> None:
        self.path = path
        with located(path):
            self._adopt(overridden(canonical(document, self.folders[:1]), overrides, self.folders))

    def _adopt(self, document: Document) -> None:
        self.document: Document = {"version": 1} | document
        self.spec, self._places = check(self.document)

    def set(self, overrides: Overrides) -> "Netlist":
        """A copy with some keys changed, as by `--set`."""
        with located(self.path):
            changed = self._like(overridden(self.document, overrides, self.folders))
        if "design" in vars(self) and self._same_design(changed):
            vars(changed)["design"] = self.design
        return changed

    def edit(self) -> Edit["Netlist"]:
        """Start changes to layers and links by their exact names, as studies make them."""

        def finish(document: Document) -> "Netlist":
            with located(self.path):
                return self._like(document)

        return Edit(self.document, self.spec, finish)

    def _like(self, document: Document) -> "Netlist":
        other = object.__new__(Netlist)
        other.path = self.path
        other._adopt(document)
        return other

    def _same_design(self, other: "Netlist") -> bool:
        """Another chip or technology needs no new training; nor does a seed that draws no masks."""
        free = {"chip", "technology"} | ({"seed"} if self.spec.masks is None else set())
        keys = (self.document.keys() | other.document.keys()) - free
        return all(self.document.get(key) is other.document.get(key) for key in keys)

    def save(self, path: str | PathLike[str], comments: Mapping[str, str] | None = None) -> None:
        """Write a netlist file, with large arrays in files beside it.

        `comments` go above the keys or tables at their dotted paths; "" is the top of the file.
        """
        from apnn_hw.netlist.saving import save

        notes = dict(comments or {})
        if self.spec.origin:
            notes[""] = f"{notes.get('', '')}\n{_ORIGIN_COMMENT}".lstrip()
        save(self.document, Path(path), notes)

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("path", "document", "spec", "_places")}

    def __repr__(self) -> str:
        layers = ", ".join(f"{name}: {layer.size}" for name, layer in self.spec.layers.items())
        return f"<Netlist {self.name!r}, {layers}>"

    @property
    def name(self) -> str:
        return self.spec.name or (self.path.stem if self.path else "netlist")

    @property
    def folders(self) -> list[Path]:
        """Where a file that a change names is looked for: beside the netlist, and then here."""
        return [self.path.parent, Path()] if self.path else [Path()]

    @property
    def files(self) -> list[Path]:
        """The files that it was read from."""
        tables = [value.path for _, value in leaves(self.document) if isinstance(value, Table)]
        return [self.path, *tables] if self.path else tables

    @cached_property
    def digest(self) -> str:
        """Changes whenever a key or the content of a named file does."""
        return digest(self.document)

    @cached_property
    def technology(self) -> Technology:
        """What its costs, and any automatic times, are worked out in."""
        with located(self.path):
            return load_technology(self.spec.technology)

    def reader(self) -> Reader:
        return Reader(self._places, self.spec.time_unit)

    @cached_property
    def design(self) -> elaborate.Nominal:
        with located(self.path):
            return elaborate.design(self.spec, self.reader())

    @cached_property
    def circuit(self) -> Circuit:
        nominal = self.design
        with located(self.path):
            return elaborate.built(nominal, self.spec, self.reader())

    def coefficients_needed(self, layer: str) -> int:
        with located(self.path):
            return elaborate.coefficients_needed(self.spec, layer, self.reader())

    @cached_property
    def masks(self) -> MaskFamily | None:
        with located(self.path):
            return read_masks(self.spec, self.reader())

    @property
    def has_stimulus(self) -> bool:
        """Whether it says which neurons its runs clamp, by a `stimulus` or by `[masks]`."""
        return self.spec.stimulus is not None or self.spec.masks is not None

    @property
    def library(self) -> Library:
        return self.design.library

    @property
    def trained(self) -> tuple[Trained, ...]:
        return self.design.trained

    @property
    def is_homogeneous(self) -> bool:
        """Whether some layers were trained with no clamped source, so that any may be clamped."""
        return any(group.is_homogeneous for group in self.trained)

    @property
    def patterns(self) -> Floats:
        """The library as written: a column for each neuron that is not hidden."""
        return self.library.patterns

    @cached_property
    def ideal(self) -> "Netlist":
        """The same network in float: digital, synchronous and not relaxed."""
        unstopped = self.set({"max_steps": None}) if self.spec.max_steps else self
        return unstopped.edit().clear(lambda key: key.role != Role.NETWORK).done()

    @cached_property
    def origin(self) -> "Netlist":
        """The ideal network that errors are measured against: `[origin]`, or else its own."""
        if self.spec.origin is None:
            return self.ideal
        own, given = self.document, self.document["origin"]
        others = {k: v for k, v in own.items() if k not in ("origin", *NETWORK_TABLES)}
        library = own.get("library", {}) | given.get("library", {})
        with located(self.path), located("origin"):
            origin = self._like(others | given | {"library": library})
            if origin._terminals != self._terminals:
                raise InputError("its input and floating layers are not this netlist's; remove it")
        return origin.ideal

    @property
    def _terminals(self) -> list[tuple[str, int]]:
        return [(name, k.size) for name, k in self.spec.layers.items() if k.kind != "hidden"]

    def made_from(self, source: "Netlist") -> "Netlist":
        """A copy that is measured against the same ideal network as `source`."""
        ideal = source.origin.document
        origin = {name: ideal[name] for name in ("defaults", "layers") if ideal.get(name)}
        own = self.document.get("library", {})
        # The patterns are shared, unless a study has put some aside.
        given = ideal.get("library", {}).items()
        if library := {
            k: v for k, v in given if k == "basis" or digest({k: v}) != digest({k: own.get(k)})
        }:
            origin["library"] = library
        return self._like(self.document | {"origin": origin})

    def require_recall(self) -> None:
        """Refuse a library that no circuit can recall."""
        for group in self.trained:
            if group.refusal:
                with located(self.path):
                    raise InputError(f"{dotted(('layers', group.layers[0]))}: {group.refusal}")

    def underdetermined(self, clamped: Bools) -> bool:
        """Whether these clamps leave a homogeneous network more than one pattern to settle on."""
        library = self.library.stored
        tolerance = self.spec.library.rank_tolerance
        return any(
            rank(library[:, group.neurons[clamped[group.neurons]]], tolerance) < group.rank
            for group in self.trained
            if group.is_homogeneous and not group.ridge
        )
