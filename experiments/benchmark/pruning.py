"""How long pruning takes, and what a pruned circuit saves in simulation."""

import time

import numpy as np

import apnn_hw
from experiments.benchmark.harness import UNTIL, Comparison, network, ours, require
from experiments.common import NETLISTS

SIZE, RUNS, SHARE = 512, 256, 0.02


def pruned_against_dense():
    """Both keep their loop, and neither comes to rest within the edges that are timed."""
    dense, stimuli = network(SIZE, RUNS, state_format="s16", weight_format="s12")
    weights = dense.circuit.weight_matrix()[SIZE:].toarray()
    random = np.random.default_rng(0)
    kept = weights * (random.random(weights.shape) < SHARE - 1 / (2 * SIZE))
    # Pruning this random library would leave a quick loop, which stops early and so flatters us.
    np.fill_diagonal(kept[:, SIZE:], 0)
    loop = kept[:, SIZE:] / 16 + 0.97 * np.eye(SIZE)
    pruned = dense.set({"layers.y.from.x.weights": kept[:, :SIZE], "layers.y.from.y.weights": loop})
    require(pruned.circuit.links <= 1.02 * SHARE * dense.circuit.links, "the share of links")
    for netlist in (dense, pruned):
        outcomes = apnn_hw.simulate(netlist, stimuli, until=UNTIL).outcome
        require((outcomes == "timeout").all(), "a run came to rest early")
    dense_s, _ = ours(dense, stimuli)
    pruned_s, states = ours(pruned, stimuli)
    model = apnn_hw.simulate(pruned, stimuli[:1], until=UNTIL, engine="simpy").state["y"]
    require(np.array_equal(states[:1], model), "the compiled engine and SimPy")
    work = f"pruned to {SHARE:.0%} of its links: {SIZE} + {SIZE} PEs, {RUNS} runs × 64 edges"
    yield Comparison(work, "the dense circuit", dense_s, pruned_s, 5)


def prune_crops():
    crops, start = apnn_hw.load(NETLISTS / "crops.toml"), time.perf_counter()
    report = apnn_hw.prune(crops, 0.02, 0.01).report
    seconds = time.perf_counter() - start
    require(report["total_error"] <= 0.02 and report["links_per_neuron"] <= 6, "pruned crops")
    yield "prune crops to a total error of 0.02", seconds, 30


COMPARISONS = [pruned_against_dense]
BUDGETS = [prune_crops]
