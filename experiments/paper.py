"""Redraw figures 1 to 4 of Marks, Atlas, Oh and Ritcey (1987), and check the paper's claims."""

import numpy as np

import apnn_hw
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, new_figure, styled
from apnn_hw.plots.surfaces import draw_regions
from experiments.common import NETLISTS, parser, publish
from experiments.paper_claims import CLAIMS


@styled
def geometry():
    """Figure 2. The curve where the two surfaces meet is simulated, and so is the way to it."""
    netlist = apnn_hw.load(NETLISTS / "parabola.toml")
    figure = new_figure(5.6, 4.4)
    axes = figure.add_subplot(projection="3d", computed_zorder=False)
    x, y = np.meshgrid(np.linspace(0, 1.1, 23), [0, 1.15])
    axes.plot_surface(x, x**2, y, color=COLOURS[2], alpha=0.2, lw=0, shade=False, label="h = x²")
    patterns = netlist.library.ideal
    shares = np.array([[[0, 0], [0, 1.15]], [[1.15, 0], [0.85, 0.45]]])
    span = np.moveaxis(shares @ patterns, 2, 0)
    axes.plot_surface(*span, color=COLOURS[0], alpha=0.25, shade=False, label="the library's span")
    answers = apnn_hw.simulate(netlist, np.linspace(0, 1.1, 45)[:, None]).states
    axes.plot(*answers.T, color=COLOURS[1], label="steady state, y = 3.5x − 3x²")
    ways = apnn_hw.simulate(netlist).sample(np.arange(0, 100, 4) * 10_000 + 5_000)
    axes.plot(*ways.reshape(-1, 3).T, ".", color=GREY, ms=3, label="recall, every fourth edge")
    for number, pattern in enumerate(patterns, 1):
        axes.plot(*np.c_[np.zeros(3), pattern], "o-", color="black", markevery=[1], ms=5)
        axes.text(*np.add(pattern, [0.02, 0.02, 0.07]), f"$f_{number}$")
    axes.set(xlabel="input x", ylabel="hidden h", zlabel="output y")
    axes.locator_params(nbins=4)
    axes.view_init(20, -58)
    axes.set_box_aspect(None, zoom=0.95)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def draw(folder):
    xor = apnn_hw.load(NETLISTS / "xor.toml")
    short = xor.set({"defaults.state_format": "s12f7", "defaults.weight_format": "s8"})
    apnn_hw.plot("schematic", xor, folder / "paper-1.png")
    apnn_hw.save_figure(geometry(), folder / "paper-2.png")
    apnn_hw.plot("surface", short, folder / "paper-3.png")
    apnn_hw.save_figure(draw_regions(Request(short, threshold=0.75)), folder / "paper-4.png")
    apnn_hw.plot("convergence", apnn_hw.load(NETLISTS / "digits.toml"), folder / "convergence.png")


def main():
    options = parser(__doc__).parse_args()
    draw(options.out)
    findings = {claim: list(check(options.quick)) for claim, check in CLAIMS.items()}
    rows = [
        (claim, "; ".join(found + " (UNEXPECTED)" * (not expected) for found, expected in own))
        for claim, own in findings.items()
    ]
    publish(options, "paper", ["claim", "measured"], rows)
    if not all(expected for own in findings.values() for _, expected in own):
        raise SystemExit("Some findings differ from docs/results/paper.md.")


if __name__ == "__main__":
    main()
