"""The analog effects of a netlist, and copies of it that have only some of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from apnn_hw.circuit import CrossbarPE
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.keys.analog import ANALOG_KEYS, PRESETS, AnalogSpec
from apnn_hw.netlist.keys.roles import declared

__all__ = ["EFFECTS", "SCALABLE", "effects_of", "varies_by_chip", "with_effects"]


def _keys_by_effect(*, scales: bool) -> dict[str, list[str]]:
    effects: dict[str, list[str]] = {}
    for name, key in ANALOG_KEYS.items():
        if key.effect and key.scales == scales:
            effects.setdefault(key.effect, []).append(name)
    return effects


SCALABLE = _keys_by_effect(scales=True)
"""The effects that grow with their keys, from nothing at 0."""
EFFECTS: dict[str, list[str]] = SCALABLE | {"levels": []} | _keys_by_effect(scales=False)
"""Each effect's keys in the `analog` table. Levels are `weight_format`, the ADC `state_format`."""


def varies_by_chip(netlist: Netlist) -> bool:
    """Whether anything may be drawn at random. If not, one chip stands for all."""
    layers = list(netlist.spec.layers.values())
    links = [link for layer in layers for link in layer.links.values()]
    tables = [*layers, *links, *(layer.analog for layer in layers if layer.analog is not None)]
    return (
        netlist.circuit.is_noisy
        or netlist.circuit.has_random_timing
        or any(isinstance(link.delay, dict) for link in links)
        or any(domain.period_spread for domain in netlist.spec.domains.values())
        or any(
            key.is_random and np.any(getattr(table, name))
            for table in tables
            for name, key in declared(type(table)).items()
        )
    )


def effects_of(netlist: Netlist) -> list[str]:
    """The effects that are on in some layer."""
    off, found = AnalogSpec(), set()
    for layer in netlist.circuit:
        if (spec := netlist.spec.layers[layer.name].analog) is not None:
            changed = {key for key, value in spec if _differs(value, getattr(off, key))}
            on = {effect for effect, keys in EFFECTS.items() if changed.intersection(keys)}
            found |= on if spec.age_s else on - {"drift"}
            if any(block.is_fixed and not block.unity for block in layer.blocks):
                found.add("levels")
            if _has_removable_adc(netlist, layer.name):
                found.add("adc")
    return [effect for effect in EFFECTS if effect in found]


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else bool(value != default)


def _has_removable_adc(netlist: Netlist, name: str) -> bool:
    """A digital accumulator that reads the layer cannot do without its ADC."""
    circuit = netlist.circuit
    needed = any(layer.accumulator_format and layer.block(name) for layer in circuit)
    return circuit[name].state_format.is_fixed and not needed


def with_effects(netlist: Netlist, effects: Iterable[str], factor: float = 1.0) -> Netlist:
    """The netlist with its other effects off, and those that are scalable times `factor`."""
    kept, edit = set(effects), netlist.edit()
    for layer in netlist.circuit:
        if not isinstance(layer.pe, CrossbarPE):
            continue
        written = edit.written(layer.name, "analog")
        table = PRESETS.get(written.get("preset", "").strip().lower(), {}) | written
        # The ports' formats may change, so an automatic DAC is pinned to the range that it has.
        table |= {"preset": None, "dac_format": str(layer.pe.dac)}
        table |= {"trim": None, "offset_trim": None}
        edit.set(layer.name, analog=_scaled(table, kept, factor))
        if "adc" not in kept and _has_removable_adc(netlist, layer.name):
            edit.set(layer.name, state_format="float")
        finest = "s24" if table.get("slices", 1) > 1 else None  # Slices need bits to share.
        for block in layer.blocks:
            if not (block.unity or ("levels" in kept and block.is_fixed)):
                edit.link(layer.name, block.source, weight_format=finest)
    return edit.done()


def _scaled(table: dict[str, Any], kept: set[str], factor: float) -> dict[str, Any]:
    for effect, keys in EFFECTS.items():
        for key in table.keys() & keys:
            if effect not in kept:
                del table[key]
            elif effect in SCALABLE:
                table[key] *= factor
    if (stuck := sum(table.get(key, 0) for key in SCALABLE["stuck_devices"])) > 1:
        table["stuck_off"] = table.get("stuck_off", 0) / stuck
        table["stuck_on"] = 1 - table["stuck_off"]
    return table
