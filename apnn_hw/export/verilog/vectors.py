"""The testbench's two inputs, as lines of whole numbers: the stimuli, and the simulator's trace."""

from collections.abc import Iterator

import numpy as np

from apnn_hw.arithmetic.draws import extend_key
from apnn_hw.engines import Result

__all__ = ["expected_lines", "stimulus_lines"]


def stimulus_lines(result: Result) -> Iterator[str]:
    """For each run `number key end_ps frames`; for each frame `from_ps to_ps (closed code)...`."""
    circuit, stimuli = result.circuit, result.stimuli
    has_switch = circuit.visible
    keys = extend_key(np.uint64(circuit.chip.key), stimuli.numbers.astype(np.uint64))
    for row, end_ps in enumerate(result.end_ps.tolist()):
        times_ps = [time_ps for time_ps in stimuli.times_ps[row].tolist() if time_ps <= end_ps]
        yield f"{stimuli.numbers[row]} {keys[row]:016x} {end_ps} {len(times_ps)}\n"
        clamps = np.full((len(times_ps), circuit.size), np.nan)
        clamps[:, stimuli.neurons] = stimuli.values[row, : len(times_ps)]
        closed, codes = ~np.isnan(clamps), np.nan_to_num(clamps)
        for layer in circuit:
            state = layer.state_format
            codes[:, layer.span] = state.convert(codes[:, layer.span]) / state.step
        switches = np.stack([closed, codes], axis=-1)[:, has_switch].astype(np.int64)
        for from_ps, next_ps, frame in zip(
            times_ps, [*times_ps[1:], end_ps + 1], switches, strict=True
        ):
            yield f"{from_ps} {next_ps - 1} {' '.join(map(str, frame.ravel().tolist()))}\n"


def expected_lines(result: Result) -> Iterator[str]:
    """`run time_ps neuron code` for each change of a register."""
    circuit = result.circuit
    steps = circuit.steps
    for piece in result.stream():
        codes = (piece.value / steps[piece.neuron]).astype(np.int64)
        columns = (piece.run, piece.time_ps, piece.neuron, codes)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        yield "".join([f"{run} {ps} {neuron} {code}\n" for run, ps, neuron, code in rows])
