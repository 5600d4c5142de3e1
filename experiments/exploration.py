"""What `explore` finds: in real gates against alkaid, with each kind of machine, and on an FPGA.

alkaid is given the best design with plainly pruned and rounded weights, and is compared only if it
can be imported. Tiles and waves are libraries that the search was not tuned on. Naming
libraries, interfaces or clocks renews only their rows.
"""

import importlib.util
import time

import numpy as np

import apnn_hw
from apnn_hw.plots.front import factor
from experiments.common import NETLISTS, ROOT, parser, publish_some
from experiments.gates import by_alkaid, size

MAX_ERROR = 0.02
INPUT_NOISE = 0.01
NEW_MACHINES = ("pes", "accumulate", "momentum")
CLOCKS = ("25MHz", "60MHz", "75MHz")
CACHE = ROOT / "out/synthesis"


def libraries(quick):
    digits, crops = (apnn_hw.load(NETLISTS / f"{name}.toml") for name in ("digits", "crops"))
    if quick:
        few = digits.patterns[:4, np.r_[:32, 34:36]]
        return {
            "two pixels": digits.set({"library.patterns": few, "layers.y.size": 2, "mapping": None})
        }
    random, pictures = np.random.default_rng(0), apnn_hw.load(NETLISTS / "pictures.toml")
    picture = pictures.patterns.reshape(-1, 64, 64)[:12]
    tiles = picture.reshape(12, 8, 8, 8, 8).mean(axis=(2, 4)).reshape(12, 64)
    tiles = tiles[:8, np.argsort(np.indices((8, 8)).sum(axis=0).ravel() % 2, kind="stable")]
    turns = np.outer(np.arange(1, 6), 2 * np.pi * random.permutation(64) / 64)
    waves = random.normal(size=(10, 10)) @ np.vstack([np.sin(turns), np.cos(turns)])
    others = {"tiles": tiles, "waves": 0.9 * waves / np.abs(waves).max()}
    others = {name: digits.set({"library.patterns": each}) for name, each in others.items()}
    return {"digits": digits, "crops": crops} | others


def against_alkaid(name, options):
    netlist = libraries(options.quick)[name]
    limits = {"max_error": MAX_ERROR, "input_noise": INPUT_NOISE, "technology": "osu018"}
    limits |= {"quick": options.quick, "workers": 1}
    start = time.process_time()
    found = apnn_hw.explore(netlist, **limits)
    seconds = time.process_time() - start
    if name in ("crops", "two pixels"):
        apnn_hw.save_figure(apnn_hw.plot_front(found), options.out / "exploration_front.png")
    cache = None if options.quick else CACHE
    ours = apnn_hw.synthesize(found.netlist, interface="bare", cache=cache).found
    theirs, ratio = "not installed", "-"
    if importlib.util.find_spec("alkaid"):
        # Keeping the exact accumulator rules out cut terms, and so the search by digits.
        peer = by_alkaid(apnn_hw.explore(netlist, keep="accumulator_format", **limits).netlist)
        theirs, ratio = size(peer), factor(peer["area_um2"] / ours["area_um2"])
    return name, f"{found.best.total_error:.4f}", size(ours), theirs, ratio, f"{seconds:.0f} s"


def machine_of(row):
    parts = [
        row.architecture == "factored" and "factored",
        f"{row.pes} PE{'s' * (row.pes != 1)}" if row.pes else "a PE each",
        row.lanes and f"{row.lanes} lanes",
        row.accumulate == "changes" and "changes",
        row.momentum and "momentum",
        f"{row.max_steps} steps",
    ]
    return ", ".join(filter(None, parts))


def machines(interface, options):
    """The least energy with every machine, and with a PE for each neuron and a plain loop."""
    netlist, limits = apnn_hw.load(NETLISTS / "bursts.toml"), {"interface": interface, "workers": 1}
    best = apnn_hw.explore(netlist, MAX_ERROR, **limits).best
    front = apnn_hw.explore(netlist, MAX_ERROR, keep=NEW_MACHINES, **limits).front
    plain = next(row for row in front if row.architecture != "factored")
    both = (f"{row.energy_pj / 1000:.3g} nJ: {machine_of(row)}" for row in (best, plain))
    return interface, *both, factor(plain.energy_pj / best.energy_pj)


def on_hx8k(clock, options):
    netlist = apnn_hw.load(NETLISTS / "erasures.toml")
    limits = {"part": "hx8k", "clock": clock, "quick": True, "synth": True, "workers": 1}
    found = apnn_hw.explore(netlist, MAX_ERROR, **limits)
    real, model = found.synthesis.found, found.synthesis.predicted
    both = (f"{real[key]:,} ({model[key]:,})" for key in ("luts", "brams"))
    return clock, machine_of(found.best), *both, f"{1e6 / real['critical_path_ps']:.0f} MHz"


TABLES = {
    "against alkaid": (
        ["library", "total error", "`bare` export", "alkaid", "smaller by", "CPU time"],
        against_alkaid,
        ("digits", "crops", "tiles", "waves"),
    ),
    "explored machines": (
        ["`--interface`", "best", "best without those three", "gain"],
        machines,
        ("plain", "stream"),
    ),
    "explored for the HX8K": (
        ["`--clock`", "machine", "LUTs", "RAMs", "routed at"],
        on_hx8k,
        CLOCKS,
    ),
}


def main():
    arguments = parser(__doc__)
    every = [row for _, _, rows in TABLES.values() for row in rows]
    arguments.add_argument("--only", nargs="+", choices=every, default=every)
    options = arguments.parse_args()
    for name, (header, measure, rows) in list(TABLES.items())[: 1 if options.quick else None]:
        if asked := ["two pixels"] if options.quick else [k for k in rows if k in options.only]:
            publish_some(options, name, header, (measure(row, options) for row in asked))


if __name__ == "__main__":
    main()
