"""How long pruning takes, and what a pruned circuit saves in simulation."""

import time

import numpy as np

import apnn_hw
from experiments.benchmark.harness import EDGES, UNTIL, Comparison, network, ours, require
from experiments.common import NETLISTS

SHARE, RUNS = 0.02, 256


def _comparison(work, dense, pruned, stimuli, target=5):
    require(pruned.circuit.links <= 1.02 * SHARE * dense.circuit.links, "the share of links")
    (dense_s, _), (pruned_s, states) = ours(dense, stimuli), ours(pruned, stimuli)
    model = apnn_hw.simulate(pruned, stimuli[:1], until=UNTIL, engine="simpy").state["y"]
    require(np.array_equal(states[:1], model), "the compiled engine and SimPy")
    work = f"{work}, {len(stimuli):,} runs × {EDGES} edges"
    return Comparison(work, "the dense circuit", dense_s, pruned_s, target)


def pruned_crops():
    """What `prune` gives by default: a folded circuit, which comes to rest after one edge."""
    dense = apnn_hw.load(NETLISTS / "crops.toml")
    pruned = apnn_hw.prune(dense, links=int(SHARE * dense.circuit.links)).netlist
    stored = np.resize(dense.patterns[:, : dense.circuit["x"].size], (4 * RUNS, 288))
    stimuli = stored + np.random.default_rng(0).normal(0, 0.01, stored.shape)
    yield _comparison(f"crops, pruned to {SHARE:.0%} of its links", dense, pruned, stimuli)


def sparse_loops():
    """The hardest case: the loop is kept, and is so slow that no run comes to rest early."""
    for work, size, runs, target, timing in (
        ("one clock", 512, RUNS, 6, {}),
        ("a delay for each link", 256, 16, 5, {"delay": {"uniform": ["0ns", "5ns"]}}),
    ):
        dense, stimuli = network(size, runs, state_format="s16", weight_format="s12", **timing)
        weights = dense.circuit.weight_matrix()[size:].toarray()
        weights *= np.random.default_rng(0).random(weights.shape) < SHARE - 1 / (2 * size)
        loop = weights[:, size:] / 16
        np.fill_diagonal(loop, 0.97)
        blocks = {"layers.y.from.x.weights": weights[:, :size], "layers.y.from.y.weights": loop}
        work = f"a slow loop with {SHARE:.0%} of its links, {size} + {size} PEs, {work}"
        yield _comparison(work, dense, dense.set(blocks), stimuli, target)


def prune_crops():
    crops, start = apnn_hw.load(NETLISTS / "crops.toml"), time.perf_counter()
    report = apnn_hw.prune(crops, 0.02, 0.01).report
    seconds = time.perf_counter() - start
    require(report["total_error"] <= 0.02 and report["links_per_neuron"] <= 6, "pruned crops")
    yield "prune crops to a total error of 0.02", seconds, 30


def quantize_large():
    netlist, _ = network(1000, 1, state_format="s16")
    start = time.perf_counter()
    report = apnn_hw.quantize(netlist, 10).report
    seconds = time.perf_counter() - start
    require(report.compensated.noisy_error < report.plain.noisy_error, "the quantized network")
    yield "`quantize`, 2,000 neurons, 750 patterns", seconds, 20


COMPARISONS = [pruned_crops, sparse_loops]
BUDGETS = [prune_crops, quantize_large]
