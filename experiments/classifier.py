"""Turn digits.csv into a classifier with `new`, and score it on digits that it has not seen."""

import tempfile
from pathlib import Path

import numpy as np

import apnn_hw
from experiments.common import NETLISTS, parser, publish

FLOAT = {"defaults.state_format": "float", "defaults.weight_format": "float"}
FOLDED = {"layers.y.from.y": None}
DESIGNS = {
    "iterated, float": FLOAT,
    "iterated, 16 bits, as written": {},
    "iterated, 6-bit weights": {"defaults.weight_format": "s6"},
    "folded, 6-bit weights": FOLDED | {"defaults.weight_format": "s6"},
    "folded, 6-bit weights, 8-bit states": FOLDED
    | {"defaults.weight_format": "s6", "defaults.state_format": "s8"},
    "folded, 4-bit weights": FOLDED | {"defaults.weight_format": "s4"},
}


def accuracies(seed, folder, designs):
    path = folder / "digits.toml"
    draft = apnn_hw.new(NETLISTS / "data/digits.csv", path, label="digit", hold_out=500, seed=seed)
    unseen = apnn_hw.map_patterns(draft.netlist, draft.test_file)
    results = (apnn_hw.simulate(apnn_hw.load(path, DESIGNS[d]), unseen.stimuli) for d in designs)
    return [apnn_hw.accuracy(result, unseen.patterns) for result in results]


def main():
    options = parser(__doc__).parse_args()
    seeds, designs = (1, ["folded, 6-bit weights"]) if options.quick else (10, list(DESIGNS))
    with tempfile.TemporaryDirectory() as folder:
        scores = np.array([accuracies(seed, Path(folder), designs) for seed in range(seeds)])
        short = apnn_hw.load(Path(folder) / "digits.toml", ["defaults.weight_format=s6"])
    apnn_hw.plot("hyperplanes", short, options.out / "hyperplanes.png")
    rows = zip(designs, scores.mean(axis=0), scores.min(axis=0), strict=True)
    cells = [(design, f"{mean:.1%}", f"{worst:.1%}") for design, mean, worst in rows]
    publish(options, "classifier", ["design", "mean accuracy", "worst"], cells)


if __name__ == "__main__":
    main()
