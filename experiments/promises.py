"""Whether what `explore` and `prune` report holds on masks, rows and gates that they never saw.

The designs are run here in a few lines of NumPy, and not by the package's engines. The tables of
wine and breast cancer are those that scikit-learn ships, and are used only if it can be imported.
"""

import importlib.util
from pathlib import Path

import numpy as np

import apnn_hw
from experiments.common import ROOT, parser, publish_some

MAX_ERROR, INPUT_NOISE, MIN_ACCURACY = 0.02, 0.01, 0.9
LIBRARIES, MASKS, NEW_MASKS, SPLITS, MACHINES = 20, 16, 2000, 10, 12
MARGINS = {"luts": 1.25, "dsps": 1, "brams": 1, "critical_path_ps": 1.32}
STEPS_TO_REST = 1000
ROUNDINGS = {"HALF_EVEN": np.rint, "HALF_UP": lambda codes: np.floor(codes + 0.5)}


def stored(values, word, rounding="HALF_EVEN"):
    return np.clip(ROUNDINGS[rounding](values / word.step) * word.step, word.lowest, word.highest)


def sums_of(layer, states):
    """A narrow accumulator rounds and saturates after each product, in each of its lanes."""
    ports = np.hstack([states[block.source] for block in layer.blocks])
    weights = np.hstack([block.dense() for block in layer.blocks])
    if not (word := layer.accumulator_format):
        return ports @ weights.T + layer.bias
    lanes, rounding = layer.pe.lanes or 1, layer.rounding.name
    partials, neurons = np.zeros((lanes, layer.size, len(ports))), np.arange(layer.size)
    partials[0] = layer.bias[:, None]
    lane_of = (np.cumsum(weights != 0, axis=1) - 1) % lanes
    for port, weight, lane in zip(ports.T, weights.T, lane_of.T, strict=True):
        products = ROUNDINGS[rounding](np.outer(weight, port) / word.step) * word.step
        partials[lane, neurons] = stored(partials[lane, neurons] + products, word)
    for partial in partials[1:]:
        partials[0] = stored(partials[0] + partial, word)
    return partials[0].T


def recalled(netlist, clamps):
    """The final states of a homogeneous network on one clock, factored or not."""
    *hidden, layer = sorted(netlist.circuit, key=lambda each: each.kind == "floating")
    word, is_lost = layer.state_format, np.isnan(clamps)
    clamps = stored(np.nan_to_num(clamps), word)
    state = earlier = np.where(is_lost, layer.initial, clamps)
    residual = 0
    for _ in range(netlist.spec.max_steps or STEPS_TO_REST):
        states = {layer.name: state}
        for each in hidden:
            states[each.name] = stored(sums_of(each, states), each.state_format, each.rounding.name)
        total = sums_of(layer, states) + layer.momentum * (state - earlier)
        result = stored(total, word, layer.rounding.name)
        if layer.residual_bits:
            fine_step = word.step / 2**layer.residual_bits
            fine = np.rint((total + residual) / fine_step) * fine_step
            result = stored(fine, word, "HALF_UP")
            residual = fine - ROUNDINGS["HALF_UP"](fine / word.step) * word.step
        earlier, state = state, np.where(is_lost, result, clamps)
    return state


def homogeneous(seed, largest):
    """A netlist, a few masks to design it for, and new runs with their answers.

    The first has 24 neurons, rank 4 and 14 clamps. In odd ones the netlist names its masks.
    """
    random, (size, rank, clamps) = np.random.default_rng(seed), (24, 4, 14)
    if seed:
        size = int(random.integers(12, largest + 1))
        rank = int(random.integers(2, size // 5 + 1))
        clamps = int(random.integers((size + rank + 1) // 2, size - 2))
    patterns = random.normal(size=(int(random.integers(rank, 3 * rank + 1)), rank))
    patterns = patterns @ random.normal(size=(rank, size))
    patterns *= 0.9 / np.abs(patterns).max(axis=1, keepdims=True)
    closed = random.permuted(np.tile(np.arange(size) < clamps, (MASKS + NEW_MASKS, 1)), axis=1)
    answers = patterns[random.integers(len(patterns), size=NEW_MASKS)]
    noisy = np.where(closed[MASKS:], random.normal(answers, INPUT_NOISE), np.nan)
    netlist, given = apnn_hw.new(patterns, lost=size - clamps).netlist, None
    if seed % 2 == 0:
        netlist, given = netlist.set({"masks": None}), np.where(closed[:MASKS], 0.0, np.nan)
    return netlist, given, noisy, answers


def explored(netlist, given, seed, options):
    quick = options.quick or seed % 4 < 3
    limits = {"stimuli": given, "quick": quick, "workers": options.workers}
    found = apnn_hw.explore(netlist, MAX_ERROR, INPUT_NOISE, **limits)
    return found.netlist, found.best.total_error


def pruned(netlist, given, seed, options):
    found = apnn_hw.prune(netlist, MAX_ERROR, INPUT_NOISE, stimuli=given)
    return found.netlist, found.report.total_error


def on_new_masks(command, design, options):
    errors, seeds = [], [1] if options.quick else range(options.seed, options.seed + LIBRARIES)
    for seed in seeds:
        netlist, given, noisy, answers = homogeneous(seed, 12 if options.quick else 40)
        try:
            found, reported = design(netlist, given, seed, options)
        except apnn_hw.RequirementError as refusal:
            print(f"{command}, library {seed}: {refusal}", flush=True)
            continue
        errors.append(np.sqrt(np.mean((recalled(found, noisy) - answers)[np.isnan(noisy)] ** 2)))
        print(f"{command}, library {seed}: {reported:.4f}, then {errors[-1]:.4f}", flush=True)
    held, refused = sum(error <= MAX_ERROR for error in errors), len(seeds) - len(errors)
    result = f"{held} of {len(errors)}" + f"; {refused} more refused" * bool(refused)
    return f"`{command}`, new masks", result, f"an error of {max(errors):.4f}"


def on_new_rows(name, table, options):
    """Two fifths of the rows train, three tenths are `--test`, and `explore` gets no others."""
    held, accuracies = 0, []
    for seed in range(options.seed, options.seed + SPLITS):
        rows = np.random.default_rng(seed).permutation(table)
        train, test, untouched = np.split(rows, [len(rows) * 4 // 10, len(rows) * 7 // 10])
        netlist = apnn_hw.new(train, label=table.shape[1] - 1, seed=seed).netlist
        limits = {"min_accuracy": MIN_ACCURACY, "test": test, "workers": options.workers}
        try:
            found = apnn_hw.explore(netlist, quick=seed % SPLITS != 4, **limits)
        except apnn_hw.RequirementError as refusal:
            print(f"{name}, split {seed}: {refusal}", flush=True)
            continue
        mapped = apnn_hw.map_patterns(found.netlist, untouched)
        accuracy = apnn_hw.accuracy(
            apnn_hw.simulate(found.netlist, mapped.stimuli), mapped.patterns
        )
        low, high = found.best.accuracy_interval
        print(f"{name}, split {seed}: {low:.1%} to {high:.1%}, then {accuracy:.1%}", flush=True)
        held += low <= accuracy <= high
        accuracies.append(accuracy)
    refused = SPLITS - len(accuracies)
    result = f"{held} of {len(accuracies)}" + f"; {refused} more refused" * bool(refused)
    return f"`explore`, {name}", result, f"an accuracy of {min(accuracies):.1%}"


def shared_pes(seed):
    """A design with memories, whose kinds come in turn. The model was not fitted to these."""
    random = np.random.default_rng(seed)
    size, bits, weight_bits = (int(random.integers(*ends)) for ends in ((10, 64), (6, 13), (5, 11)))
    patterns = random.normal(0, 0.25, (int(random.integers(2, 7)), size))
    kind = ("changes", "values", "layered", "changes", "sparse", "factored")[seed % 6]
    layout = {"clamp": f"0:{size // 2}", "hidden": "none"}
    layout = layout if kind == "layered" else {"lost": size // 4, "factored": kind == "factored"}
    netlist = apnn_hw.new(patterns, **layout).netlist
    if kind == "sparse":
        netlist = apnn_hw.prune(netlist, links=size * size // 4, method="magnitude").netlist
    pes, lanes = int(random.choice([1, 1, 2, 3, 4, 6])), int(random.choice([1, 1, 2, 3]))
    keys = {"pes": pes, "programmable": kind != "sparse" and bool(random.random() < 0.3)}
    keys |= {"accumulate": "changes"} if kind == "changes" else {"lanes": lanes if pes < 3 else 1}
    edit = netlist.edit()
    for layer in netlist.circuit:
        edit.set(layer.name, state_format=f"s{bits}f{bits - 2}", **(keys if layer.blocks else {}))
        for block in layer.blocks:
            edit.link(layer.name, block.source, weight_format=f"s{weight_bits}")
    return edit.set("y", momentum=0.25 * int(random.integers(3)) or None).done()


def in_real_gates(family, options):
    """Whether the tools' figures are within the margins that `explore` keeps from the model's."""
    held, misses = 0, []
    for seed in range(100 + options.seed, 100 + options.seed + MACHINES):
        export = {"interface": "stream", "until": "200ns", "cache": ROOT / "out/synthesis"}
        report = apnn_hw.synthesize(shared_pes(seed), family, **export)
        real, model = report.found, report.predicted
        print(f"{family}, design {seed}: {model}, then {real}", flush=True)
        held += all(real[key] <= most * model[key] for key, most in MARGINS.items())
        misses.append(real["luts"] / model["luts"] - 1)
    return f"shared PEs, `{family}`", f"{held} of {MACHINES}", f"{max(misses):.0%} more LUTs"


def tables(options):
    """With the class in the last column."""
    if options.tables:
        return {path.stem: np.loadtxt(path, delimiter=",") for path in options.tables}
    if options.quick or not importlib.util.find_spec("sklearn"):
        return {}
    from sklearn.datasets import load_breast_cancer, load_wine

    loaders = {"wine": load_wine, "breast cancer": load_breast_cancer}
    return {name: np.column_stack(load(return_X_y=True)) for name, load in loaders.items()}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["masks", "rows", "ice40", "ecp5"])
    arguments.add_argument("--tables", type=Path, nargs="+", help="CSV files with the class last")
    arguments.add_argument("--seed", type=int, default=0, help="of the first library and split")
    arguments.add_argument("--workers", type=int, default=1)
    options, rows = arguments.parse_args(), []
    if options.only in (None, "masks"):
        designs = {"prune": pruned, "explore": explored}
        rows += [on_new_masks(*each, options) for each in designs.items()]
    if options.only in (None, "rows"):
        rows += [on_new_rows(*each, options) for each in tables(options).items()]
    families = [] if options.quick else [k for k in ("ice40", "ecp5") if options.only in (None, k)]
    rows += [in_real_gates(family, options) for family in families]
    publish_some(options, "promises", ["trial", "the promise held", "the worst"], rows)


if __name__ == "__main__":
    main()
