"""Laying out a dense bank's weights for the narrowest multiplication that is still exact."""

from typing import Any

import numpy as np

from apnn_hw.arithmetic import Format
from apnn_hw.arrays import Floats
from apnn_hw.datapath.channels import largest_code
from apnn_hw.datapath.layout import SEGMENT
from apnn_hw.datapath.tables import Tables, by_group, fill

__all__ = ["add_doubles", "add_integers", "add_with_low_bits", "fit_16_bits"]

_FEWEST_PORTS = {1: 16, 2: 4}
"""By codes in a word: below this, emptying the integer sums so often costs more than it saves."""


def _add_segment(tables: Tables, **fields: Any) -> None:
    tables.segments.add(fill(np.zeros(1, SEGMENT), **fields))


def fit_16_bits(codes: Floats) -> bool:
    return bool(codes.min() >= -(2**15) and codes.max() < 2**15)


def add_doubles(tables: Tables, channels: Floats, first_port: int) -> None:
    """Add weights that are given by channel, PE and port."""
    for channel, weights in enumerate(channels):
        if weights.any():
            _add_segment(
                tables,
                first_port=first_port,
                ports=weights.shape[1],
                channel=channel,
                has_doubles=True,
                first_weight=tables.weights.add(by_group(weights)),
            )


def add_integers(
    tables: Tables, weights: Floats, steps: Floats, source: Format, first_port: int
) -> bool:
    """Add weights as integer codes, in pieces whose sums cannot leave 32 bits, if that pays."""
    codes = weights / steps[:, None]
    paired = source.bits <= 16 and fit_16_bits(codes)
    # An unsigned 16-bit code is moved into the signed range, and its sum moved back.
    offset = 2**15 if paired and largest_code(source) > 2**15 else 0
    reach = 2**15 if offset else largest_code(source)
    ports = length = codes.shape[1]
    pieces = 1
    while np.add.reduceat(abs(codes), np.arange(0, ports, length), 1).max() * reach >= 2**31:
        pieces += 1 + pieces // 4
        length = -(-ports // (2 * pieces)) * 2
        if length < _FEWEST_PORTS[1 + paired]:
            return False
    scales = steps * source.step
    for first in range(0, ports, length):
        piece = codes[:, first : first + length]
        if paired:
            pairs = np.zeros((len(piece), piece.shape[1] + piece.shape[1] % 2), np.int16)
            pairs[:, : piece.shape[1]] = piece
        _add_segment(
            tables,
            first_port=first_port + first,
            ports=piece.shape[1],
            first_word=tables.weight_words.add(by_group(pairs.view(np.int32) if paired else piece)),
            codes_per_word=1 + paired,
            code_scale=1 / source.step,
            code_offset=-offset,
            first_scale=tables.weights.add(np.stack([scales, piece.sum(1) * offset * scales], 1)),
        )
    return True


def add_with_low_bits(
    tables: Tables, weights: Floats, sum_steps: Floats, source: Format, first_port: int
) -> None:
    """Add weights as doubles, and as words whose sums are right in their low 32 bits."""
    codes = np.fmod(weights * source.step / sum_steps[:, None], 2.0**32).astype(np.int64)
    _add_segment(
        tables,
        first_port=first_port,
        ports=weights.shape[1],
        has_doubles=True,
        first_weight=tables.weights.add(by_group(weights)),
        first_word=tables.weight_words.add(by_group(codes.astype(np.int32))),
        codes_per_word=1,
        code_scale=1 / source.step,
        first_scale=tables.weights.add(np.stack([sum_steps, np.zeros_like(sum_steps)], 1)),
    )
