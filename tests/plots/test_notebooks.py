"""Figures in a notebook, in the user's own figure and style, and in a column of a paper."""

import inspect
import io
from itertools import pairwise

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from PIL import Image

import apnn_hw
from apnn_hw.plots.request import Request
from tests.conftest import NETLISTS

XOR = apnn_hw.load(NETLISTS / "xor.toml")
RANDOM = apnn_hw.new(XOR.patterns, hidden="tanh:4").netlist.set({"defaults.weight_format": "s8"})
KINDS = ["schematic", "convergence", "spectrum", "surface", "hyperplanes", "timing", "raster"]
CROSSED = apnn_hw.load(
    NETLISTS / "six_neuron.toml",
    {"domains.a.period": "10ns", "domains.b.period": "13ns", "layers.y.domain": ["a", "a", "b"]}
    | {"defaults.crossing": "handshake", "layers.y.relaxation": 0.5}
    | {"buses.main.word_time": "2ns", "layers.y.bus": "main"},
)
SUBJECTS = dict.fromkeys(KINDS, RANDOM) | dict.fromkeys(["domains", "chain"], CROSSED)


def test_a_figure_gives_a_notebook_its_picture():
    picture = Image.open(io.BytesIO(apnn_hw.plot("convergence", XOR)._repr_png_()))
    assert len(np.unique(picture)) > 100


@pytest.mark.parametrize("kind", KINDS)
def test_a_figure_stays_in_the_place_of_the_axes_that_it_is_given(kind):
    figure = Figure((12, 4))
    left, right = figure.subplots(1, 2)
    assert apnn_hw.plot(kind, RANDOM, ax=right) is figure
    drawn = [axes for axes in figure.axes if axes is not left]
    assert any(axes.has_data() for axes in drawn) and not left.has_data()
    assert min(axes.get_position().x0 for axes in drawn) > 0.5


def test_each_panel_can_have_its_own_axes():
    top, bottom, spare = Figure().subplots(3)
    apnn_hw.plot("spectrum", XOR, ax=[bottom, top])
    assert (bottom.get_xlabel(), top.get_xlabel()) == ("rank", "real")
    with pytest.raises(apnn_hw.InputError, match="1 × 2 panels"):
        apnn_hw.plot("spectrum", XOR, ax=[top, bottom, spare])


def test_the_users_style_wins_and_is_left_as_it_was():
    own = {"font.size": 14, "axes.prop_cycle": mpl.cycler(color="rg"), "figure.figsize": (5, 4)}
    with mpl.rc_context(own):
        before = dict(mpl.rcParams)
        figure = apnn_hw.plot("convergence", XOR)
        assert dict(mpl.rcParams) == before
    (axes,) = figure.axes
    assert (axes.xaxis.label.get_fontsize(), figure.get_figwidth()) == (14, 5)
    assert to_rgba(axes.lines[0].get_color()) == to_rgba("r")


@pytest.mark.parametrize("kind", ["bus", "ages"])
def test_a_legend_does_not_cover_a_map(kind):
    axes = (figure := Figure(layout="constrained")).subplots()
    apnn_hw.plot(kind, CROSSED, ax=axes)
    figure.draw_without_rendering()
    assert axes.get_legend().get_window_extent().y0 >= 0
    assert axes.get_legend().get_window_extent().y1 < axes.xaxis.label.get_window_extent().y0


def test_a_schematic_can_be_read_in_a_dark_style():
    with mpl.style.context("dark_background"):
        (axes,) = apnn_hw.plot("schematic", XOR).axes
    arrows = [patch for patch in axes.patches if isinstance(patch, FancyArrowPatch)]
    assert {patch.get_edgecolor() for patch in arrows} == {to_rgba("white")}
    assert all(max(to_rgb(text.get_color())) < 0.3 for text in axes.texts if text.get_text() == "0")


def test_in_a_column_the_figures_below_pictures_keep_apart():
    figure = apnn_hw.plot("images", apnn_hw.load(NETLISTS / "folded.toml"), width_in=3.4)
    figure.draw_without_rendering()
    notes = [axes.xaxis.label.get_window_extent() for axes in figure.axes if axes.get_xlabel()]
    assert len(notes) > 2 and all(left.x1 < right.x0 for left, right in pairwise(notes))


@pytest.mark.parametrize("kind", SUBJECTS)
def test_in_a_column_no_label_is_cut_off_or_tiny(kind):
    figure = apnn_hw.plot(kind, SUBJECTS[kind], width_in=3.4)
    figure.draw_without_rendering()
    reach = figure.get_tightbbox()
    assert figure.get_figwidth() == 3.4 and reach.x0 > -0.02 and reach.x1 < 3.42
    assert min(axes.xaxis.label.get_fontsize() for axes in figure.axes) >= 7


def test_a_result_is_drawn_with_its_own_runs_and_end():
    result = apnn_hw.simulate(XOR, [[0, 1]], until="100ns")
    (axes,) = apnn_hw.plot("convergence", result).axes
    assert axes.get_legend().texts[0].get_text() == "worst of 1 runs"
    assert axes.lines[0].get_xdata().max() == 10


def test_an_option_that_a_kind_ignores_is_noted(caplog):
    apnn_hw.plot("schematic", XOR, threshold=0.5, until="1us", row=0)
    apnn_hw.plot("timing", XOR, neurons="y", until="50ns", row=1)
    notes = [message for message in caplog.messages if "no effect" in message]
    assert notes == [f"note: {n} has no effect on a schematic plot" for n in ("until", "threshold")]


def test_help_lists_every_option_of_a_plot():
    options = set(inspect.signature(Request).parameters)
    assert options <= set(inspect.signature(apnn_hw.plot).parameters)
