"""The keys of a layer's `analog` table. `docs/reference/analog.md` says what each means."""

import math
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field, StrictBool, model_validator

from apnn_hw.arithmetic import FLOAT
from apnn_hw.errors import InputError, choose
from apnn_hw.netlist.keys.fields import (
    Array,
    Count,
    Number,
    Positive,
    Section,
    Share,
    Time,
    WordFormat,
    one_of,
)
from apnn_hw.netlist.keys.roles import Key, Role, declared
from apnn_hw.theory.devices import PCM_ON_OHMS, RRAM_ON_OHMS

__all__ = ["ANALOG_KEYS", "PRESETS", "AnalogSpec"]

Amount: TypeAlias = Annotated[Number, Field(ge=0, le=1e12)]
"""Bounded, so that no product of a few leaves the range of a double."""
Scale: TypeAlias = Annotated[Number, Field(ge=1e-12, le=1e12)]
Hertz: TypeAlias = Annotated[Number, Field(ge=1, le=1e15)]
Bits: TypeAlias = Annotated[Count, Field(le=32)]

_BOLTZMANN_J_PER_K = 1.380649e-23

PRESETS: dict[str, dict[str, Any]] = {
    # Only the noise that no capacitor escapes, √(kT/C). Assumed: 300 K, 1 pF, and 1 V for 1.0.
    "capacitor": {"thermal_noise": math.sqrt(_BOLTZMANN_J_PER_K * 300 / 1e-12)},
    "pcm": {
        "pcm_programming_error": 1.0,
        "pcm_drift": 1.0,
        "pcm_read_noise": 1.0,
        "on_ohms": PCM_ON_OHMS,
        "drift_compensation": True,
    },
    # The measurements have no read noise. The kit that fits them advises 1% of full scale.
    "rram": {
        "rram_programming_error": 1.0,
        "rram_relaxation": 1.0,
        "absolute_read_noise": 0.01,
        "on_ohms": RRAM_ON_OHMS,
    },
}


_SETTING = Key(Role.DEVICE)
_steady = partial(Key, Role.DEVICE, scales=True)
_drawn = partial(_steady, is_random=True)
_noise = partial(_drawn, is_noise=True)


class AnalogSpec(Section):
    preset: Annotated[Annotated[str, one_of("preset", *PRESETS)] | None, _SETTING] = None
    # The node.
    tau: Annotated[Time, _SETTING] = 0
    leakage: Annotated[Amount, _steady(effect="leakage")] = 0
    gain_error: Annotated[Amount, _drawn(effect="gain_error")] = 0
    offset: Annotated[Amount, _drawn(effect="offset")] = 0
    thermal_noise: Annotated[Amount, _noise(effect="thermal_noise")] = 0
    slew_per_ns: Annotated[Positive | None, Key(Role.DEVICE, effect="slew")] = None
    rails: Annotated[tuple[Number, Number] | None, Key(Role.DEVICE, effect="rails")] = None
    # The amplifier.
    open_loop_gain: Annotated[Scale | None, Key(Role.DEVICE, effect="amplifier")] = None
    gain_bandwidth_hz: Annotated[Hertz | None, Key(Role.DEVICE, effect="amplifier")] = None
    # The weights.
    device: Annotated[Array, Key(Role.DEVICE, effect="device", is_random=True)] = None
    full_scale: Annotated[Scale | None, _SETTING] = None
    on_off_ratio: Annotated[Annotated[Number, Field(gt=1)] | None, _SETTING] = None
    mismatch: Annotated[Amount, _drawn(effect="mismatch")] = 0
    absolute_mismatch: Annotated[Amount, _drawn(effect="absolute_mismatch")] = 0
    pcm_programming_error: Annotated[Amount, _drawn(effect="programming_error")] = 0
    read_noise: Annotated[Amount, _noise(effect="read_noise")] = 0
    absolute_read_noise: Annotated[Amount, _noise(effect="read_noise")] = 0
    read_bandwidth_hz: Annotated[Hertz, _SETTING] = 50e6
    age_s: Annotated[Amount, _SETTING] = 0
    drift_exponent: Annotated[Amount, _steady(effect="drift")] = 0
    drift_spread: Annotated[Amount, _drawn(effect="drift")] = 0
    drift_start_s: Annotated[Scale, _SETTING] = 20
    drift_compensation: Annotated[StrictBool, _SETTING] = False
    stuck_off: Annotated[Share, _drawn(effect="stuck_devices")] = 0
    stuck_on: Annotated[Share, _drawn(effect="stuck_devices")] = 0
    faults: Annotated[Array, Key(Role.DEVICE, effect="fault_map")] = None
    on_ohms: Annotated[Number, Field(ge=1, le=1e12), _SETTING] = 100_000
    row_ohms: Annotated[Amount, _steady(effect="wires")] = 0
    column_ohms: Annotated[Amount, _steady(effect="wires")] = 0
    pcm_drift: Annotated[Amount, _drawn(effect="drift")] = 0
    pcm_read_noise: Annotated[Amount, _noise(effect="read_noise")] = 0
    rram_programming_error: Annotated[Amount, _drawn(effect="programming_error")] = 0
    rram_relaxation: Annotated[Amount, _drawn(effect="drift")] = 0
    # What is done about the errors.
    wire_compensation: Annotated[StrictBool, _SETTING] = False
    mismatch_aware: Annotated[StrictBool, _SETTING] = False
    trim: Annotated[Array, _SETTING] = None
    offset_trim: Annotated[Array, _SETTING] = None
    # Tiles, slices and serial inputs.
    tile: Annotated[tuple[Count, Count] | None, _SETTING] = None
    slices: Annotated[Bits, _SETTING] = 1
    input_bits: Annotated[Bits | None, Key(Role.DEVICE, effect="dac")] = None
    adc_bits: Annotated[Annotated[Bits, Field(ge=2)] | None, Key(Role.DEVICE, effect="adc")] = None
    adc_range: Annotated[Scale | None, _SETTING] = None
    # The converters and the clamp switch.
    dac_format: Annotated[WordFormat, Key(Role.DEVICE, effect="dac")] = FLOAT
    dac_nonlinearity: Annotated[Amount, Key(Role.DEVICE, effect="dac")] = 0
    adc_nonlinearity: Annotated[Amount, Key(Role.DEVICE, effect="adc")] = 0
    clamp_tau: Annotated[Time, Key(Role.DEVICE, effect="clamp")] = 0

    @model_validator(mode="before")
    @classmethod
    def _under_its_preset(cls, table: Any) -> Any:
        try:
            return PRESETS[choose(table["preset"], PRESETS, "preset")] | table
        except (InputError, KeyError, TypeError, IndexError):
            return table  # There is no preset, or the fields' own checks will say what is wrong.

    @property
    def has_wires(self) -> bool:
        return bool(self.row_ohms or self.column_ohms)


ANALOG_KEYS = declared(AnalogSpec)
