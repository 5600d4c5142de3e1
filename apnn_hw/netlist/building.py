"""A netlist's hardware, with the interface, the ends and the pipeline that its user asks for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import FLOAT, Rounding, format_time, parse_format, parse_time
from apnn_hw.circuit import Circuit, Layer
from apnn_hw.errors import InputError, choose, located, require_count
from apnn_hw.hardware.building import build_hardware
from apnn_hw.hardware.design import Hardware
from apnn_hw.hardware.ends import Readout, Scaling
from apnn_hw.hardware.memories.machine import MemoryMachine
from apnn_hw.hardware.schedule import Schedule, depths
from apnn_hw.hardware.structure import INTERFACES, Interface, Wrapping, has_gates
from apnn_hw.hardware.technology import Technology, TechnologyLike, load_technology
from apnn_hw.netlist.document import Keys, dotted
from apnn_hw.netlist.mapping import column_map
from apnn_hw.netlist.masks import sample_masks
from apnn_hw.netlist.netlist import Netlist

__all__ = [
    "allowed_ps",
    "hardware_of",
    "in_technology",
    "not_rtl",
    "require_gates",
    "technology_of",
    "unmet_times",
]

_MOST_RAW_BITS = 16


def technology_of(netlist: Netlist, technology: TechnologyLike = None) -> Technology:
    """The one that is given, or else the one that the netlist names."""
    return netlist.technology if technology is None else load_technology(technology)


def in_technology(netlist: Netlist, technology: TechnologyLike) -> Netlist:
    """The netlist with a technology of the user's choice, which its automatic times then follow."""
    return (
        netlist if technology is None else netlist.set({"technology": load_technology(technology)})
    )


def hardware_of(
    netlist: Netlist,
    technology: TechnologyLike = None,
    *,
    interface: str = "plain",
    stages: int | None = None,
    clock: str | int | None = None,
    raw_format: str | None = None,
    max_steps: int | None = None,
) -> Hardware:
    """The options are those of `export_verilog`."""
    chosen: Interface = choose(interface, INTERFACES, "interface")  # type: ignore[assignment]
    if stages is not None:
        require_count("stages", stages)
        limits.STAGES.check(stages)
    with located("clock"):
        clock_ps = None if clock is None else parse_time(clock, netlist.spec.time_unit, period=True)
    if stages is not None and clock is not None:
        raise InputError("a clock chooses the stages; give one of the two")
    if chosen != "plain" or stages or clock is not None or raw_format:
        require_gates(netlist, chosen)
        if chosen != "bare" and (cause := Schedule(netlist.circuit).obstacle):
            raise not_rtl(cause)
    wrapping = Wrapping(chosen, _readout(netlist), _scaling(netlist, raw_format))
    max_steps = netlist.spec.max_steps if max_steps is None else max_steps
    if max_steps is not None:
        wrapping = replace(wrapping, max_steps=max_steps)
    return build_hardware(
        netlist.circuit, technology_of(netlist, technology), wrapping, stages, clock_ps
    )


def not_rtl(cause: str) -> InputError:
    return InputError(
        f"this circuit is not RTL on one clock, because {cause}; a timed model has only the plain "
        "interface, with no stages or raw format, and cannot be synthesized"
    )


def require_gates(netlist: Netlist, interface: Interface = "plain") -> None:
    """Refuse a netlist that Verilog with this interface cannot express."""
    circuit = netlist.circuit
    with located(netlist.path):
        for keys, cause in (*_not_gates(circuit), *_not_for(circuit, interface)):
            raise InputError(f"{dotted(('layers', *keys))}: {cause}")
        if interface == "bare" and depths(circuit, ~circuit.mask("input")) is None:
            raise InputError(
                "the bare interface has no state, and this circuit has a loop; use plain or "
                "stream, or fold the loop away with `prune --fold` or `explore`"
            )
        if interface == "bare" and not circuit.firing_layers:
            raise InputError("the bare interface is a circuit's arithmetic, and this has none")


def _not_gates(circuit: Circuit) -> Iterator[tuple[Keys, str]]:
    for layer in circuit:
        if layer.pe.is_analog:
            yield (layer.name, "analog"), "Verilog has no analog PEs; remove it, or export SPICE"
    for layer in circuit:
        floats: list[Keys] = [
            ("from", block.source, "weight_format")
            for block in layer.blocks
            if len(block) and not block.is_fixed
        ]
        if not layer.state_format.is_fixed:
            floats.insert(0, ("state_format",))
        if layer.activations.tabled and layer.table_format is None:
            floats.append(("table_format",))
        for keys in floats:
            yield (
                (layer.name, *keys),
                "Verilog has no float words; use a fixed format such as 's16'",
            )
        for key in ("clamp_relaxation", "box_relaxation"):
            if getattr(layer, key) != 1:
                yield (layer.name, key), "this float factor has no form in Verilog; use 1"


def _not_for(circuit: Circuit, interface: Interface) -> Iterator[tuple[Keys, str]]:
    for layer in circuit.firing_layers:
        if interface == "bare" and layer.organization.uses_memories:
            yield (layer.name,), "the bare interface has no memories; use plain or stream"
        if interface != "plain" and layer.rounding == Rounding.STOCHASTIC:
            cause = f"the {interface} interface has no port for a run's random key"
            yield (layer.name, "rounding"), f"{cause}; use another mode, or the plain interface"
        remembered = {
            "lanes": layer.pe.lanes,
            "residual_bits": layer.residual_bits,
            "momentum": layer.momentum,
            "send_threshold": layer.timing.send_threshold,
        }
        for key in (key for key, value in remembered.items() if value and interface == "bare"):
            yield (
                (layer.name, key),
                "the bare interface has no state; remove this key, or use plain",
            )


def _readout(netlist: Netlist) -> Readout | None:
    if netlist.spec.mapping.classes is None:
        return None
    mapping = column_map(netlist)
    outputs = np.flatnonzero(netlist.circuit.visible)[mapping.data.stop :]
    return Readout(outputs, by_sign=mapping.readout == "sign")


def _scaling(netlist: Netlist, raw_format: str | None) -> Scaling | None:
    """An automatic format gets each column's binary point from the library."""
    if raw_format is None:
        return None
    circuit, mapping = netlist.circuit, column_map(netlist)
    visible = np.flatnonzero(circuit.visible)
    offset, scale, constant = (
        np.zeros(circuit.size),
        np.ones(circuit.size),
        np.full(circuit.size, np.nan),
    )
    offset[visible[mapping.data]], scale[visible[mapping.data]] = mapping.offset, mapping.scale
    constant[visible[: mapping.data.start]] = mapping.constant
    raw = netlist.library.ideal * scale + offset
    with located("raw_format"):
        asked = parse_format(raw_format, _MOST_RAW_BITS)
        if asked == FLOAT:
            raise InputError(
                "Verilog has no float words; use a fixed format such as 'u8f0' or 's12'"
            )
        if not circuit.mask("input").any():
            raise InputError(
                "only input layers are scaled, and this netlist has none; leave it out"
            )
        formats = tuple(asked.resolve(column) for column in raw.T)
        for neuron in np.flatnonzero(circuit.mask("input") & np.isnan(constant)):
            # Scaling a value and scaling it back may have moved it by a rounding error.
            outside = (
                np.abs(formats[neuron].convert(raw[:, neuron]) - raw[:, neuron])
                > formats[neuron].step
            )
            if outside.any():
                raise InputError(
                    f"{circuit.names[neuron]} has the value {raw[outside, neuron][0]:.6g}, "
                    f"which is outside {formats[neuron].describe()}; "
                    f"use a wider format, or 's{asked.bits}'"
                )
    return Scaling(formats, offset, scale, constant)


def allowed_ps(layer: Layer) -> int:
    """The time that the netlist gives a firing before the next one."""
    timing = layer.timing
    return int((timing.latency_ps if timing.trigger == "change" else timing.period_ps).max())


def unmet_times(netlist: Netlist, hardware: Hardware) -> Iterator[str]:
    """A note for each layer whose logic is slower than the netlist says."""
    for layer in netlist.circuit.firing_layers:
        if not has_gates(netlist.circuit, layer):
            continue
        needed_ps, timing = hardware.firing_ps(layer), layer.timing
        if isinstance(hardware, MemoryMachine) and layer.organization.pes:
            lost = sample_masks(netlist.spec, netlist.reader())
            if lost is not None:  # Clamped neurons take no turn.
                cycles = hardware.timetable.cycles_under(layer, lost[:, layer.span])
                needed_ps = cycles * hardware.clock_ps
        stated = netlist.spec.layers[layer.name].model_fields_set & {"latency", "operation_time"}
        key = "latency" if stated or timing.trigger == "change" else "period"
        given_ps = int(timing.latency_ps.max()) if stated else allowed_ps(layer)
        if needed_ps > given_ps:
            yield (
                f"{dotted(('layers', layer.name, key))}: its logic needs about "
                f"{format_time(float(f'{needed_ps:.2g}'))} in {hardware.technology.name}, and has "
                f'{format_time(given_ps)}; use latency = "auto" with period = "auto"'
            )
