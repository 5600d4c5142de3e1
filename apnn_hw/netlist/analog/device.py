"""The kind of device that a crossbar is made of: the published fits, and the user's own table."""

import re
from dataclasses import dataclass

import numpy as np

from apnn_hw.arrays import Floats
from apnn_hw.errors import InputError, choose
from apnn_hw.files import Table
from apnn_hw.files.grid import NO_REMARKS
from apnn_hw.netlist.keys.analog import AnalogSpec
from apnn_hw.netlist.values import Reader, numbers
from apnn_hw.theory import devices

__all__ = ["Device", "read_device"]

_CONDUCTANCES = ("conductance", "programming_error", "read_noise")
_COLUMNS = (*_CONDUCTANCES, "drift_exponent", "drift_spread")
_SIEMENS = {"us": 1e-6, "s": 1.0, "ms": 1e-3, "ns": 1e-9}
_HEADINGS = {
    **{f"{name}_{unit}": (name, size) for name in _CONDUCTANCES for unit, size in _SIEMENS.items()},
    **{name: (name, 1.0) for name in _COLUMNS[len(_CONDUCTANCES) :]},
}
"""What each heading of a device table holds, and in what unit."""
_PLAIN_HEADINGS = tuple(f"{name}_us" if name in _CONDUCTANCES else name for name in _COLUMNS)


@dataclass(frozen=True, eq=False)
class Device:
    """How a device errs, given its conductance g. All conductances are shares of G_on."""

    spec: AnalogSpec
    on_ohms: float
    off_per_range: float
    """G_off / (G_on − G_off)."""
    table: dict[str, Floats]
    """The columns of the user's table that are not all 0; none if there is no table."""

    @property
    def levels(self) -> Floats | None:
        """The table's conductances, from 0 for G_off to 1 for G_on."""
        if not self.table:
            return None
        above_off = self.table["conductance"] - self.table["conductance"][0]
        return np.asarray(above_off / above_off[-1])

    @property
    def errs_when_written(self) -> bool:
        spec = self.spec
        fitted = spec.pcm_programming_error or spec.rram_programming_error
        return bool(fitted or "programming_error" in self.table)

    @property
    def drifts(self) -> bool:
        spec, tabled = self.spec, self.table.keys() & {"drift_exponent", "drift_spread"}
        return bool(spec.drift_exponent or spec.drift_spread or spec.pcm_drift or tabled)

    @property
    def is_noisy(self) -> bool:
        spec, tabled = self.spec, "read_noise" in self.table
        return bool(spec.read_noise or spec.absolute_read_noise or spec.pcm_read_noise or tabled)

    def _tabled(self, column: str, g: Floats) -> Floats | float:
        if column not in self.table:
            return 0.0
        return np.asarray(np.interp(g, self.table["conductance"], self.table[column]))

    def programming_error(self, g: Floats) -> Floats:
        """The σ of a device that has just been written to g."""
        pcm = self.spec.pcm_programming_error * devices.pcm_programming_error(g)
        rram = self.spec.rram_programming_error * devices.rram_error(g, 0)
        return np.sqrt(pcm**2 + rram**2 + self._tabled("programming_error", g) ** 2)

    def relaxation(self, g: Floats, age_s: float) -> Floats:
        """The σ by which it has wandered since."""
        grown = devices.rram_error(g, age_s) ** 2 - devices.rram_error(g, 0) ** 2
        return np.asarray(self.spec.rram_relaxation * np.sqrt(np.maximum(grown, 0)))

    def drift_exponents(self, g: Floats, z: Floats) -> Floats:
        """Each device's ν. Assumed: a drawn one that is below 0 is 0."""
        mean = self.spec.drift_exponent + self._tabled("drift_exponent", g)
        spread = self.spec.drift_spread + self._tabled("drift_spread", g)
        fitted = self.spec.pcm_drift and self.spec.pcm_drift * devices.pcm_drift_exponents(g, z)
        return np.maximum(mean + spread * z, 0) + fitted

    def read_variance(self, programmed: Floats, now: Floats, age_s: float) -> Floats:
        """That of a device from one reading to the next, without `absolute_read_noise`."""
        spec = self.spec
        fitted = spec.pcm_read_noise and devices.pcm_read_noise(
            programmed, spec.drift_start_s + age_s
        )
        relative = spec.read_noise**2 + (spec.pcm_read_noise * fitted) ** 2
        return relative * now**2 + self._tabled("read_noise", now) ** 2


def read_device(spec: AnalogSpec, reader: Reader) -> Device:
    if spec.device is None:
        off_per_range = 1 / (spec.on_off_ratio - 1) if spec.on_off_ratio else 0.0
        return Device(spec, spec.on_ohms, off_per_range, {})
    for key in sorted(spec.model_fields_set & {"preset", "on_ohms", "on_off_ratio"}):
        if key != "preset" or spec.preset in ("pcm", "rram"):
            raise reader.refuse(key, "the device table gives the conductances; remove one of them")
    with reader.at("device"):
        columns = _columns(spec.device)
    off, on = columns["conductance"][[0, -1]].tolist()
    table = {
        name: column / on if name in _CONDUCTANCES else column
        for name, column in columns.items()
        if column.any()
    }
    return Device(spec, 1 / on, off / (on - off), table)


def _as_key(heading: str) -> str:
    """A heading such as `Read noise (µS)`, spelt as `Read_noise_uS`."""
    return "_".join(re.findall(r"\w+", re.sub("[µμ]", "u", heading)))


def _columns(written: object) -> dict[str, Floats]:
    """A device table's columns by name, in siemens, and in order of rising conductance."""
    headings = None
    if isinstance(written, Table):
        grid = written.nearest(NO_REMARKS) if len(written.header or ()) > 1 else written.grid()
        values, headings = grid.numbers(), grid.header
    elif isinstance(written, (list, np.ndarray)) and len(written) and np.ndim(written[0]) == 1:
        values = numbers(written, (None, len(written[0])))
    else:
        raise InputError("this is not a table; name a file, or give a row for each level")
    if values.shape[1] > len(_COLUMNS) and not headings:
        raise InputError(f"it has too many columns; give at most {', '.join(_PLAIN_HEADINGS)}")
    columns = {}
    for heading, column in zip(headings or _PLAIN_HEADINGS, values.T, strict=False):
        name, unit = _HEADINGS[choose(_as_key(heading), _HEADINGS, "column")]
        if name in columns or column.min() < 0:
            cause = "is given twice" if name in columns else "has a value below 0"
            raise InputError(f"the column {heading} {cause}; correct it")
        columns[name] = column * unit
    levels = columns.get("conductance", np.zeros(0))
    if len(np.unique(levels)) < max(len(levels), 2):
        raise InputError(
            "it needs a column conductance_us, with two or more levels that all differ"
        )
    if not 1e-9 <= levels.max() <= 1:
        raise InputError(
            f"its highest conductance is {levels.max():g} S, and no memory's; "
            "put the unit in the heading, as in conductance_s or conductance_us"
        )
    return {name: column[levels.argsort()] for name, column in columns.items()}
