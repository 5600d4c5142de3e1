"""A technology: what each kind of cell costs, and how long each level of logic takes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from apnn_hw.errors import InputError, choose, located, quoted, suggestion
from apnn_hw.files import read_toml
from apnn_hw.reports import Columns, Tabular, columns_of

__all__ = [
    "BUILT_IN",
    "FOLDER",
    "Technology",
    "TechnologyLike",
    "load_technology",
    "technology_table",
]

FOLDER = Path(__file__).parents[1] / "data" / "technologies"
BUILT_IN = ("45nm", "osu018", "ice40", "ecp5")

_LARGEST = 1e12
_MOST_BITS = 128
_DIVISORS = ("glitch_ps", "lut_um2", "bram_bits", "bram_width_bits")

# The keys of the first release priced whole operators. Each now scales one part, by its ratio to
# the value that it had there.
_WHOLE_OPERATORS: dict[tuple[str, str], dict[str, float]] = {
    ("add", "pj"): {"add_8_pj": 0.03, "add_32_pj": 0.1},
    ("add", "um2"): {"add_8_um2": 36, "add_32_um2": 140},
    ("multiply", "pj"): {"multiply_8_pj": 0.2, "multiply_32_pj": 3.1},
    ("multiply", "um2"): {"multiply_8_um2": 280, "multiply_32_um2": 3500},
    ("wired", "um2"): {"wired_multiplier_share": 0.5},
}
_FIRST_VALUES = {key: value for keys in _WHOLE_OPERATORS.values() for key, value in keys.items()}


@dataclass(frozen=True, repr=False)
class Technology(Tabular):
    """Each key's value, and where that value comes from."""

    name: str
    values: Mapping[str, float]
    sources: Mapping[str, str]
    flow: Mapping[str, str] = field(default_factory=dict)
    """What `synthesize` uses: a `liberty` file and its `cell_models`, or an `fpga` family."""

    def __repr__(self) -> str:
        return f"<Technology {self.name!r}, {len(self.values)} keys>"

    def _columns(self) -> Columns:
        rows = ({"key": k, "value": v, "source": self.sources[k]} for k, v in self.values.items())
        return columns_of(rows)

    def __getitem__(self, key: str) -> float:
        return self.values[key]

    @property
    def is_fpga(self) -> bool:
        return "fpga" in self.flow

    @property
    def most_rows(self) -> int | None:
        """An FPGA's carry chains add two rows best, and standard cells a whole heap."""
        return 2 if self.is_fpga else None

    @property
    def table(self) -> dict[str, Any]:
        """The keys of a file that gives this technology."""
        base = _built_in(self.flow.get("fpga", BUILT_IN[0]))
        own = {
            key: {"value": value, "source": self.sources[key]}
            for key, value in self.values.items()
            if (value, self.sources[key]) != (base.values.get(key), base.sources.get(key))
        }
        return {"name": self.name, "base": base.name, "flow": dict(self.flow), **own}

    def with_values(self, values: Mapping[str, float], source: str = "custom") -> "Technology":
        sources = {**self.sources, **dict.fromkeys(values, source)}
        return replace(self, values={**self.values, **values}, sources=sources)

    def price(self, part: str, cell: str, unit: str) -> float:
        """One cell's `um2`, `luts`, or `pj` for each transition, where it serves in this part."""
        if (cell, unit) == ("multiplier_bit", "luts") and self.values.get("has_dsps"):
            return 0.0
        if unit == "luts" or (self.is_fpga and cell != "register_bit"):
            return self.values.get(f"{cell}_luts", 0.0) * self.values.get(f"lut_{unit}", 1.0)
        key = "register_toggle_pj" if (cell, unit) == ("register_bit", "pj") else f"{cell}_{unit}"
        factor = self._factor({"round": "add", "saturate": "add"}.get(part, part), unit)
        if part == "multiply" and cell != "multiplier_bit":
            factor *= self._factor("wired", unit)
        return self.values.get(key, 0.0) * factor

    def _factor(self, operator: str, unit: str) -> float:
        first = _WHOLE_OPERATORS.get((operator, unit), {})
        ratios = [self.values.get(key, value) / value for key, value in first.items()]
        return float(math.prod(ratios) ** (1 / len(ratios))) if ratios else 1.0


TechnologyLike: TypeAlias = Technology | Mapping[str, Any] | str | PathLike[str] | None


def load_technology(technology: TechnologyLike = None) -> Technology:
    """A built-in one by name; or a TOML file or a mapping, whose keys replace its `base`'s."""
    if isinstance(technology, Technology):
        return technology
    if technology is None:
        return _built_in(BUILT_IN[0])
    if isinstance(technology, Mapping):
        with located("technology"):
            return _on_its_base(technology, "custom", Path())
    if not isinstance(technology, (str, PathLike)):
        raise InputError(f"technology: {quoted(technology)} is not a table; name a TOML file")
    if (name := str(technology).strip().lower()) in BUILT_IN:
        return _built_in(name)
    path = Path(technology)
    if not path.suffix and not path.exists():
        raise InputError(
            f"technology: {quoted(str(path))} is neither built in nor a file; "
            f"{suggestion(str(path), BUILT_IN)}"
        )
    document = read_toml(path)
    with located(path):
        if not document:
            raise InputError(f"there are no keys in it; start from a copy of a file in {FOLDER}")
        return _on_its_base(document, path.name, path.parent)


def technology_table(value: Any, folders: Sequence[Path]) -> Any:
    """The `technology` of a netlist. A file's keys become the netlist's own, and travel with it."""
    if not isinstance(value, (str, Path)) or Path(value).suffix.lower() != ".toml":
        if not isinstance(value, Technology):
            return copy.deepcopy(value)
        return (
            value.name if value.name in BUILT_IN and value == _built_in(value.name) else value.table
        )
    path = next(
        (folder / value for folder in folders if (folder / value).is_file()), folders[0] / value
    )
    return load_technology(path).table


@cache
def _built_in(name: str) -> Technology:
    document = read_toml(FOLDER / f"{name}.toml")
    base = _built_in(document["base"]) if "base" in document else Technology("", {}, {})
    return _replaced(base, document, name, FOLDER)


def _on_its_base(document: Mapping[str, Any], origin: str, folder: Path) -> Technology:
    with located("flow"):
        family = _flow(document.get("flow", {}), folder).get("fpga")
    with located("base"):
        base = _built_in(
            family or choose(document.get("base", BUILT_IN[0]), BUILT_IN, "technology")
        )
    known = ["name", "base", "source", "flow", *base.values, *_FIRST_VALUES]
    spelt = {choose(key, known, "key"): entry for key, entry in document.items()}
    return _replaced(base, spelt, origin, folder)


def _replaced(
    base: Technology, document: Mapping[str, Any], origin: str, folder: Path
) -> Technology:
    entries, values, sources = dict(document), dict(base.values), dict(base.sources)
    name, source = (str(entries.pop(key, origin)) for key in ("name", "source"))
    entries.pop("base", None)
    with located("flow"):
        flow = _flow(entries.pop("flow"), folder) if "flow" in entries else base.flow
        if base.is_fpga and "fpga" not in flow:
            raise InputError("standard cells cannot have an FPGA as their `base`; use osu018")
    for key, entry in entries.items():
        with located(key):
            given = entry if isinstance(entry, Mapping) else {"value": entry}
            given = {choose(k, ["value", "source"], "key"): v for k, v in given.items()}
            values[key] = _checked(key, given.get("value", math.nan))
            sources[key] = str(given.get("source", source))
    return Technology(name, values, sources, flow)


def _flow(table: Any, folder: Path) -> dict[str, str]:
    keys = ["liberty", "cell_models", "fpga"]
    if not isinstance(table, Mapping):
        raise InputError(f"{quoted(table)} is not a table; give it the keys {', '.join(keys)}")
    flow = {choose(key, keys, "key"): str(value) for key, value in table.items()}
    return {
        key: choose(value, BUILT_IN[2:], "FPGA")
        if key == "fpga"
        else str((folder / value).absolute())
        for key, value in flow.items()
    }


def _checked(key: str, value: Any) -> float:
    most = _MOST_BITS if key.startswith("float") and key.endswith("_bits") else _LARGEST
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= most:
        raise InputError(f"{quoted(value)} is not allowed; use a number from 0 to {most:g}")
    if value == 0 and key in _DIVISORS:
        raise InputError("other figures are divided by this one; use a number above 0")
    return float(value)
