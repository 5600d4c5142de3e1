"""The claims of Marks, Atlas, Oh and Ritcey (1987), each put to the simulator.

Each check yields findings: what was measured, and whether it is as `docs/results/paper.md` says.
"""

import numpy as np
from scipy.linalg import hadamard

import apnn_hw
from apnn_hw.loop.linear import loop_of
from apnn_hw.theory.fitting import one_pass
from experiments.common import NETLISTS

FLOAT = {"defaults.state_format": "float", "defaults.weight_format": "float"}
DIGITS = np.loadtxt(NETLISTS / "data/digits.csv", delimiter=",", skiprows=1)
PIXELS = DIGITS[:, :64] / 16


def in_float(name, changes=None):
    return apnn_hw.load(NETLISTS / f"{name}.toml", FLOAT | (changes or {}))


def made(patterns, overrides=FLOAT, **options):
    times = {"defaults.period": "10ns", "defaults.latency": "2ns"}
    return apnn_hw.new(patterns, None, times | overrides, **options).netlist


def after_edges(result, edges):
    """The floating neurons once each of these edges has written, by run, edge and neuron."""
    states = result.sample((np.asarray(edges) + 1) * result.circuit.cycle_ps - 1)
    return states[:, :, result.circuit.mask("floating")]


def iterations(netlist, most=2000):
    """The first edge from which every neuron of every pattern is within 1e-6."""
    result = apnn_hw.simulate(netlist, until="1ns")
    stored = result.reference[:, None, result.circuit.mask("floating")]
    errors = np.abs(after_edges(result, range(most)) - stored).max(axis=(0, 2))
    return int(np.flatnonzero(errors > 1e-6)[-1]) + 1


def radius(netlist):
    return loop_of(netlist.circuit).radius


def xor_values(quick):
    xor = in_float("xor")
    row = xor.circuit.weight_matrix().toarray()[-1]
    expected = [0.157291333, 0.157291333, -0.037499173, 0.037499173, 0.944641987]
    yield f"the output's row of T is {row.round(6).tolist()}", np.allclose(row, expected, atol=1e-9)
    sums = np.linspace(0, 2, 4001)
    answers = apnn_hw.simulate(xor, np.c_[sums, sums] / 2).state["y"][:, 0]
    formula = 2.841347188 * sums + 0.677393775 * (np.cos(np.pi * sums / 2) - np.exp(sums))
    gap = np.abs(answers - formula).max()
    yield f"the response is within {gap:.0e} of equation 10", gap < 1e-7
    low, high = sums[answers >= 0.75][[0, -1]]
    found = f"it passes 3/4 for x1 + x2 from {low:.4f} to {high:.4f}"
    yield found, np.allclose([low, high], [0.4675, 1.497], rtol=0, atol=1e-3)


def parabola_values(quick):
    parabola, x = in_float("parabola"), np.linspace(0, 1.2, 13)
    row = parabola.circuit.weight_matrix().toarray()[-1] * 89
    yield f"the output's row of T is {row.round(6).tolist()} / 89", np.allclose(row, [14, -12, 85])
    gap = np.abs(apnn_hw.simulate(parabola, x[:, None]).state["y"][:, 0] - 3.5 * x + 3 * x**2).max()
    yield f"the response is within {gap:.0e} of 3.5x − 3x²", gap < 1e-7


def _unguarded(patterns):
    """The paper's rule, to the letter."""
    projector = np.zeros((patterns.shape[1],) * 2)
    for pattern in patterns:
        residual = pattern - projector @ pattern
        projector += np.outer(residual, residual) / (residual @ residual)
    return projector


def one_pass_training(quick):
    batch = in_float("digits")
    grown = batch.set({"library.patterns": PIXELS[:1]})
    for pattern in [*PIXELS[1:16], PIXELS[3]]:
        grown = apnn_hw.learn(grown, pattern).netlist
    gap = abs(grown.circuit.weight_matrix() - batch.circuit.weight_matrix()).max()
    error = np.abs(apnn_hw.simulate(grown, PIXELS[:16, :32]).state["y"] - PIXELS[:16, 32:]).max()
    found = f"16 digits, one at a time: weights within {gap:.0e} of the batch's, recall {error:.0e}"
    yield found, gap < 1e-12 and error < 1e-7
    largest = np.linalg.eigvalsh(_unguarded(PIXELS[[*range(16), 3]]))[-1]
    yield (
        f"a repeated digit that is not skipped gives an eigenvalue of {largest:.2f}",
        largest > 1.1,
    )
    powers = np.linspace(0, 1, 64) ** np.arange(11)[:, None]
    basis, _ = one_pass(np.zeros((0, 64)), powers)
    once, twice = (np.abs(t @ t - t).max() for t in (_unguarded(powers), basis.T @ basis))
    found = f"powers 0 to 10 of a ramp: T² − T is {once:.0e}, or {twice:.0e} with a second residual"
    yield found, twice < 1e-12 < 1e-6 < once


def capacity(quick):
    words = {"defaults.state_format": "s16", "defaults.weight_format": "s16"}
    options = {"clamp": "0:32", "hidden": 32, "ridge": 0}
    errors = []
    for count in (16, 32, 48, 56):
        netlist = made(PIXELS[:count], words, **options)
        result = apnn_hw.simulate(netlist)
        errors.append(np.sqrt(np.mean(result.rms_error**2)))
        found = f"{count} digits: ρ = {radius(netlist):.5f}, and the error is {errors[-1]:.2g}"
        yield found, errors[-1] < 1e-3 if count == 16 else errors[-1] > errors[-2]
    (group,) = netlist.set({"library.patterns": PIXELS[:64]}).trained
    yield f"64 are refused: the clamped rank is {group.clamped_rank}", bool(group.refusal)


def hidden_neurons(quick):
    random, changes = np.random.default_rng(0), []
    for seed in range(10 if quick else 2000):
        patterns, count = random.uniform(-1, 1, (6, 10)), int(random.integers(1, 8))
        kind = random.choice(["tanh", "sigmoid", "sign"])
        options = {"clamp": "0:7", "ridge": 0, "seed": seed}
        fewer, more = (made(patterns, hidden=f"{kind}:{n}", **options) for n in (count - 1, count))
        changes.append(radius(more) - radius(fewer))
    found = f"one more changed ρ by {min(changes):.2g} to {max(changes):.0e}"
    yield f"{found} in {len(changes):,} trials", max(changes) < 1e-12
    same = [radius(made([[1, 0, 2], [0, 1, 1]], hidden=kind)) for kind in ("none", "product")]
    yield f"a product that is 0 in every pattern leaves ρ at {same[1]:.4f}", np.isclose(*same)
    edges = [iterations(made(PIXELS[:16], clamp="0:32", hidden=n)) for n in (0, 32, 128)]
    counts = "{}, {} and {}".format(*edges)
    yield (
        f"digits take {counts} edges with 0, 32 and 128 tanh neurons",
        edges == sorted(edges)[::-1],
    )


def one_step(quick):
    def right_signs(netlist):
        result = apnn_hw.simulate(netlist)
        first, stored = after_edges(result, [1])[:, 0], netlist.patterns[:, 65:]
        return np.mean((np.sign(first) == stored).all(axis=1)), result.state["y"]

    digits, options = DIGITS[:100], {"label": -1, "hidden": 300, "ridge": 0}
    single, _ = right_signs(made(np.c_[digits[:, :64], digits[:, 64] % 2], **options))
    yield f"one output, odd or even: {single:.0%} of 100 digits have the right sign", single == 1
    joint, joint_end = right_signs(made(digits, **options))
    yield f"ten outputs trained together: {joint:.0%} have all signs right", joint < 1
    separate, end = right_signs(made(digits, architecture="one-step", **options))
    gap = np.abs(end - joint_end).max()
    found = f"trained separately: {separate:.0%}, with a steady state within {gap:.0e}"
    yield found, separate == 1 and gap < 1e-7


def equation_8(quick):
    def first_edge(patterns):
        netlist = made(patterns, hidden=0, ridge=0)
        first = after_edges(apnn_hw.simulate(netlist, until="1ns"), [1])[:, 0]
        return first, patterns[:, patterns.shape[1] // 2 :]

    first, stored = first_edge(hadamard(32)[:12])
    gap = np.abs(first - stored / 2).max()
    yield (
        f"12 Hadamard rows, half clamped: edge 1 is within {gap:.0e} of half the pattern",
        gap < 1e-12,
    )
    for count in (4, 64):
        flips = np.random.default_rng(0).choice([-1, 1], (2 if quick else 20, count, 256))
        wrong = np.mean([(np.sign(a) != b).any(axis=1) for a, b in map(first_edge, flips)])
        found = f"{count} coin-flip patterns of 256: {wrong:.0%} have a wrong sign"
        yield found, wrong < 0.05 if count == 4 else wrong > 0.9


def input_links(quick):
    def accuracy(netlist):
        unseen = apnn_hw.map_patterns(netlist, DIGITS[-100 if quick else -500 :])
        return apnn_hw.accuracy(apnn_hw.simulate(netlist, unseen.stimuli), unseen.patterns)

    options = {"label": -1, "hidden": 100, "ridge": 1}
    linked = made(DIGITS[:1297], **options)
    trained = {f"layers.y.from.{s}.weights": linked.circuit["y"].block(s).dense() for s in "hy"}
    deleted = linked.set({"layers.y.from.x": None, **trained})
    retrained = made(DIGITS[:1297], input_links=False, **options)
    whole, cut, mended = map(accuracy, (linked, deleted, retrained))
    found = f"accuracy is {whole:.0%} with them, {cut:.0%} deleted, and {mended:.0%} retrained"
    yield found, cut < whole - 0.1 and mended > whole - 0.03


def relaxation(quick):
    edges = {}
    for theta in (0.5, 1, 1.5, 1.9, "optimal"):
        edges[theta] = iterations(in_float("digits", {"layers.y.relaxation": theta}))
    found = ", ".join(f"{count} at θ = {theta}" for theta, count in edges.items())
    yield f"edges for digits to reach the patterns: {found}", max(edges.values()) < 1000
    xor = in_float("xor", {"layers.y.relaxation": "optimal"})
    theta, count = xor.circuit["y"].relaxation, iterations(xor)
    yield (
        f"XOR's optimum is θ = {theta:.2f}, and takes {count} edge",
        (round(theta, 2), count) == (18.06, 1),
    )
    plain, best = (
        iterations(in_float("crops", {"layers.y.relaxation": t}), 60) for t in (1, "optimal")
    )
    yield f"crops take {plain} edges, and {best} at the optimum", best < 0.75 * plain


def box(quick):
    free, boxed = (iterations(in_float("digits", {"layers.y.box": b})) for b in (None, [0, 1]))
    yield f"digits take {free} edges, and {boxed} within [0, 1]", (free, boxed) == (438, 342)


def predicted_convergence(quick):
    for name in ("xor",) if quick else ("xor", "digits", "crops"):
        netlist = in_float(name)
        predicted = apnn_hw.analyze(netlist).predicted_iterations
        edges = iterations(netlist, 2 * predicted)
        found = f"{name} has ρ = {radius(netlist):.4f} and takes {edges} edges"
        yield f"{found}, where `analyze` predicts {predicted}", abs(edges - predicted) <= 1


CLAIMS = {
    "XOR": xor_values,
    "figure 2": parabola_values,
    "one-pass training": one_pass_training,
    "capacity": capacity,
    "hidden neurons lower ρ": hidden_neurons,
    "one step gives the sign": one_step,
    "equation 8": equation_8,
    "no input-to-output links": input_links,
    "relaxation": relaxation,
    "a box helps": box,
    "convergence is exponential": predicted_convergence,
}
