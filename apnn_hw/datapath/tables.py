"""Building the datapath's tables piece by piece."""

from typing import Any

import numpy as np

from apnn_hw.arithmetic import Format
from apnn_hw.arrays import Ints
from apnn_hw.circuit import CrossbarPE, Layer
from apnn_hw.datapath.dense import GROUP
from apnn_hw.datapath.layout import BANK, CHANGE_PE, PE, SEGMENT, TILE, TriggerCode

__all__ = ["GrowingArray", "Tables", "by_group", "describe_layer", "fill", "firsts", "padded"]


class GrowingArray:
    """An array that grows."""

    def __init__(self, dtype: Any) -> None:
        self._pieces = [np.zeros(0, dtype)]
        self.size = 0

    def add(self, piece: Any) -> int:
        """Append, and return where the piece starts."""
        start = self.size
        self._pieces.append(np.asarray(piece, self._pieces[0].dtype).ravel())
        self.size += self._pieces[-1].size
        return start

    def joined(self) -> Any:
        # NumPy copies records field by field, and far faster as bytes.
        joined = np.concatenate([piece.view(np.uint8) for piece in self._pieces])
        return joined.view(self._pieces[0].dtype)


class Tables:
    """The tables of a `Datapath`, by their names there."""

    def __init__(self) -> None:
        self.banks, self.pes, self.segments = (
            GrowingArray(BANK),
            GrowingArray(PE),
            GrowingArray(SEGMENT),
        )
        self.tiles, self.change_pes = GrowingArray(TILE), GrowingArray(CHANGE_PE)
        self.link_ports, self.weight_words = GrowingArray(np.int32), GrowingArray(np.int32)
        self.weights, self.starts, self.entries = (
            GrowingArray(float),
            GrowingArray(float),
            GrowingArray(float),
        )

    def joined(self) -> dict[str, Any]:
        return {name: pool.joined() for name, pool in vars(self).items()}


def firsts(counts: Ints) -> Ints:
    """Where each of consecutive pieces of these lengths starts."""
    return np.cumsum(counts) - counts


def padded(pes: int, group: int = GROUP) -> int:
    return -(-pes // group) * group


def by_group(matrix: Any) -> Any:
    """Reorder to [group][port][row of the group], the order in which `dense` reads."""
    whole = np.pad(matrix, ((0, -len(matrix) % GROUP), (0, 0))) if len(matrix) % GROUP else matrix
    return whole.reshape(-1, GROUP, matrix.shape[1]).transpose(0, 2, 1)


def fill(records: Any, **fields: Any) -> Any:
    for name, value in fields.items():
        records[name] = value
    return records


def _word(format: Format | None) -> tuple[float, float, float]:
    if format is None:
        return 0.0, 0.0, 0.0
    return format.step, float(format.lowest_code), float(format.highest_code)


def describe_layer(record: Any, layer: Layer) -> None:
    timing, pe, node = layer.timing, layer.pe, layer.pe.node
    fill(
        record,
        accumulator_word=_word(layer.accumulator_format),
        lanes=min(pe.lanes or 1, 2**40),
        has_function=not layer.activations.is_identity.all(),
        address=_word(layer.table_format),
        state=_word(layer.state_format),
        rounding=layer.rounding,
        overflow=layer.overflow,
        has_box=layer.box is not None,
        box_relaxation=layer.box_relaxation,
        clamp_relaxation=layer.clamp_relaxation,
        residual_levels=layer.residual_bits and 2.0**layer.residual_bits,
        momentum=layer.momentum,
        clamp_loads_register=layer.clamp_loads_register,
        fires_while_clamped=layer.fires_while_clamped,
        trigger=TriggerCode[timing.trigger.upper()],
        jitter_ps=timing.jitter_ps,
        latency_jitter_ps=timing.latency_jitter_ps,
        send_threshold=timing.send_threshold,
    )
    if isinstance(pe, CrossbarPE):
        fill(
            record,
            analog=True,
            read_noise=any(block.read_variance is not None for block in layer.blocks),
            tau_ps=node.tau_ps,
            clamp_tau_ps=node.clamp_tau_ps,
            leakage=node.leakage,
            thermal_noise=node.thermal_noise,
            slew_per_ps=node.slew_per_ps,
            rail_low=node.rails[0],
            rail_high=node.rails[1],
            has_dac=pe.dac.is_fixed,
            dac=_word(pe.dac),
            dac_nonlinearity=pe.dac_nonlinearity,
            adc_nonlinearity=pe.adc_nonlinearity,
            has_slow_amplifiers=np.any(pe.amplifier_tau_ps),
            noise_tau_ps=pe.slowest_tau_ps,
            read_noise_ps=node.read_noise_ps,
        )
