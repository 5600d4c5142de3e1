"""One clock: against a NumPy loop, and against APyTypes."""

import apytypes as apy
import numpy as np

from experiments.benchmark.harness import EDGES, Comparison, network, ours, require, timed

FIXED = {"state_format": "s16", "weight_format": "s12"}
NEAREST = {"quantization": apy.QuantizationMode.TIES_EVEN, "overflow": apy.OverflowMode.SAT}


def numpy_loop(circuit, stimuli):
    """Plain float64, with the clamped neurons' share hoisted and nothing allocated in the loop."""
    t3, t4 = (block.dense().T.copy() for block in circuit["y"].blocks)
    inputs = circuit["x"].state_format.convert(stimuli)

    def work():
        drive = inputs @ t3
        state, spare = np.zeros_like(drive), np.empty_like(drive)
        for _ in range(EDGES):
            np.matmul(state, t4, out=spare)
            spare += drive
            state, spare = spare, state
        return state

    return timed(work)


def _fixed(values, format):
    return apy.APyFixedArray.from_float(values, bits=format.bits, frac_bits=format.fraction_bits)


def _cast(array, format):
    return array.cast(bits=format.bits, frac_bits=format.fraction_bits, **NEAREST)


def apytypes_loop(circuit, stimuli):
    state_format = circuit["y"].state_format
    t3, t4 = (_fixed(block.dense().T, block.formats[0]) for block in circuit["y"].blocks)
    inputs = _fixed(circuit["x"].state_format.convert(stimuli), circuit["x"].state_format)

    def work():
        drive, state = inputs @ t3, _fixed(np.zeros(stimuli.shape), state_format)
        for _ in range(EDGES):
            state = _cast(drive + state @ t4, state_format)
        return state.to_numpy()

    return timed(work, fewest=1)


def apytypes_narrow_loop(circuit, stimuli):
    layer = circuit["y"]
    word = layer.accumulator_format
    t3, t4 = (_fixed(block.dense().T, block.formats[0]) for block in layer.blocks)
    inputs = _fixed(circuit["x"].state_format.convert(stimuli), circuit["x"].state_format)

    def work():
        state = _fixed(np.zeros(stimuli.shape), layer.state_format)
        with apy.APyFixedAccumulatorContext(
            bits=word.bits, frac_bits=word.fraction_bits, **NEAREST
        ):
            # Hoisting is exact here because no sum overflows, as the equal answers show.
            drive = inputs @ t3
            for _ in range(EDGES):
                state = _cast(drive + state @ t4, layer.state_format)
        return state.to_numpy()

    return timed(work, fewest=1)


def _against_numpy(work, netlist, stimuli, ours_s, states, target):
    peer_s, expected = numpy_loop(netlist.circuit, stimuli)
    # Each edge rounds by half an LSB at most, and the loop does not amplify much.
    tolerance = EDGES * netlist.circuit["y"].state_format.step / 2 + 1e-12
    require(np.abs(states - expected).max() <= tolerance, f"{work}, against NumPy")
    return Comparison(work, "NumPy float64 loop", peer_s, ours_s, target)


def exact_accumulator():
    for size, runs, target in ((128, 1024, 6), (32, 4096, 4), (100, 1000, 6), (384, 256, 6)):
        work = f"synchronous, {size} + {size} PEs, s16 × s12, {runs:,} runs"
        netlist, stimuli = network(size, runs, **FIXED)
        ours_s, states = ours(netlist, stimuli)
        yield _against_numpy(work, netlist, stimuli, ours_s, states, target)
        peer_s, expected = apytypes_loop(netlist.circuit, stimuli)
        require(np.array_equal(states, expected), f"{work}, against APyTypes")
        yield Comparison(work, "APyTypes", peer_s, ours_s, 20)


def other_words():
    for state, weight, target in (
        ("s8", "s8", 3),
        ("s18", "s8", 3),
        ("s16", "s16", 1),
        ("s24", "s18", 1),
        ("s24", "s24", 1),
        ("s32", "s32", 1),
        ("float", "float", 1),
    ):
        work = f"synchronous, 128 + 128 PEs, {state} × {weight}, 1,024 runs"
        netlist, stimuli = network(128, 1024, state_format=state, weight_format=weight)
        ours_s, states = ours(netlist, stimuli)
        if state != "float":
            few = apytypes_loop(netlist.circuit, stimuli[:16])[1]
            require(np.array_equal(states[:16], few), f"{work}, against APyTypes")
        yield _against_numpy(work, netlist, stimuli, ours_s, states, target)


def narrow_accumulator():
    for size, runs in ((128, 256), (48, 1024)):
        work = f"20-bit accumulator, {size} + {size} PEs, {runs:,} runs"
        netlist, stimuli = network(size, runs, accumulator_format="s20f17", **FIXED)
        ours_s, states = ours(netlist, stimuli)
        peer_s, expected = apytypes_narrow_loop(netlist.circuit, stimuli)
        require(np.array_equal(states, expected), work)
        yield Comparison(work, "APyTypes' accumulator context", peer_s, ours_s, 100)


COMPARISONS = [exact_accumulator, other_words, narrow_accumulator]
