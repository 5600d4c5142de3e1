"""Results, progress and help, as someone in a notebook meets them."""

import inspect
import io
import sys
import time
from dataclasses import fields

import numpy as np
import pytest

import apnn_hw
from apnn_hw.authoring.recipe import Recipe
from apnn_hw.progress import report, showing
from tests.conftest import NETLISTS

XOR = apnn_hw.load(NETLISTS / "xor.toml")
WIDTHS = {"defaults.state_format": ["s12f7", "s16f11"]}
ANALOG = apnn_hw.load(NETLISTS / "analog_digits.toml", {"layers.y.analog.tau": "20ns"})
FEW = {"chips": 2, "workers": 1, "progress": True}
RESULTS = {
    "result": (lambda: apnn_hw.simulate(XOR, progress=True), 4, "y[0]"),
    "costs": (lambda: apnn_hw.costs(apnn_hw.simulate(XOR)), 1, "area_um2"),
    "activity": (lambda: apnn_hw.simulate(XOR).activity(), 4 * 5, "toggles"),
    "pruned": (lambda: apnn_hw.prune(XOR, 0.5, progress=True), 1, "links"),
    "lot": (lambda: apnn_hw.chip_yield(ANALOG, **FEW), 2, "passed"),
    "budget": (lambda: apnn_hw.error_budget(ANALOG, **FEW), 3, "effect"),
    "trace": (lambda: apnn_hw.simulate(XOR, [[0, 1]], until="35ns").trace("y"), 3, "time_ps"),
    "summary": (lambda: apnn_hw.summarize(apnn_hw.simulate(XOR), progress=True), 1, "energy_pj"),
    "analysis": (lambda: apnn_hw.analyze(XOR, progress=True), 1, "links_by_block.y.h"),
    "verdict": (lambda: apnn_hw.timing_analysis(XOR, progress=True), 1, "delay_margin_ps"),
    "clockings": (lambda: apnn_hw.compare_clockings(XOR, progress=True), 4, "rms_error"),
    "draft": (lambda: apnn_hw.new(XOR.patterns, hidden="product", progress=True), 3, "size"),
    "learned": (lambda: apnn_hw.learn(XOR, [[0, 1, 1]], progress=True), 1, "added"),
    "sweep": (lambda: apnn_hw.sweep(XOR, WIDTHS, workers=1, progress=True), 2, "rms_error"),
    "precision": (lambda: apnn_hw.precision(XOR, progress=True), 1, "netlist"),
    "quantized": (lambda: apnn_hw.quantize(XOR, 10, progress=True), 1, "plain.links"),
}


@pytest.mark.parametrize(("make", "rows", "column"), RESULTS.values(), ids=RESULTS)
def test_a_result_prints_briefly_and_is_a_table(make, rows, column):
    result = make()
    frame = result.to_dataframe()
    assert len(repr(result)) < 400
    assert len(frame) == rows and frame[column].notna().all()
    assert f"<td>{frame.columns[0]}</td>" in result._repr_html_()


def test_a_circuit_and_a_technology_print_briefly():
    assert repr(XOR.circuit) == "<Circuit of 5 neurons and 9 links>"
    technology = apnn_hw.load_technology("ice40")
    values = technology.to_dataframe().set_index("key")["value"].to_dict()
    assert len(repr(technology)) < 80 and values == technology.values


def test_every_call_that_can_be_slow_takes_progress():
    quick = {"accuracy", "fault_map", "load", "load_technology"}
    quick |= {"plot_front", "plot_sweep", "save_figure"}
    functions = {name: getattr(apnn_hw, name) for name in apnn_hw.__all__}
    assert quick == {
        name
        for name, each in functions.items()
        if inspect.isfunction(each) and "progress" not in inspect.signature(each).parameters
    }


def test_a_users_text_stays_text_in_a_table():
    shown = apnn_hw.sweep(XOR, {"name": ["<b>x</b>", "y"]}, workers=1)._repr_html_()
    assert "&lt;b&gt;x" in shown and "<b>" not in shown


def test_help_lists_the_options_of_new():
    names = {each.name for each in fields(Recipe)}
    assert names < set(inspect.signature(apnn_hw.new).parameters)
    assert [name for name in names if f"{name}: " not in apnn_hw.new.__doc__] == []


def peak(result):
    return result.state["y"].max()


def test_a_sweep_takes_a_metric():
    direct = [peak(apnn_hw.simulate(XOR.set({k: v}))) for k in WIDTHS for v in WIDTHS[k]]
    assert direct[0] != direct[1]
    assert apnn_hw.sweep(XOR, WIDTHS, metric=peak).columns["peak"] == direct
    two = apnn_hw.sweep(XOR, WIDTHS, metric=lambda r: {"up": peak(r), "runs": len(r)}).columns
    assert (two["up"], two["runs"]) == (direct, [4, 4])


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("peak", "not a function"),
        (lambda r: r.states, "one number"),
        (lambda r: {"links": 1}, "has"),
    ],
)
def test_a_bad_metric_is_refused(metric, message):
    with pytest.raises(apnn_hw.InputError, match=message):
        apnn_hw.sweep(XOR, WIDTHS, metric=metric)


def test_a_sweep_never_resumes_the_figures_of_another_metric(tmp_path):
    def stop(done, total):
        raise KeyboardInterrupt

    def swept(value, progress=None):
        options = {"out": tmp_path / "t.csv", "workers": 1, "progress": progress}
        return apnn_hw.sweep(XOR, WIDTHS, metric=lambda _: np.float32(value), **options)

    for value, resumed in (1, 1), (2, 0):
        with pytest.raises(KeyboardInterrupt):
            swept(1, stop)
        table = swept(value)
        assert (table.resumed, table.columns["metric"]) == (resumed, [value] * 2)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_shows_progress_only_for_a_slow_call_and_is_left_clean(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr("apnn_hw.progress._PATIENCE_S", 1000)
    with showing("quick"):
        pass
    assert screen.getvalue() == ""
    monkeypatch.setattr("apnn_hw.progress._PATIENCE_S", 0)
    with showing("command", lends=True), showing("study") as outer, showing("part") as inner:
        report(outer, 3, 4)
        report(inner, 1, 9)
        while "3/4" not in screen.getvalue():
            time.sleep(0.01)
    assert "command:  75%" in screen.getvalue() and "1/9" not in screen.getvalue()
    assert screen.getvalue().endswith("  \r")


def test_elsewhere_progress_shows_only_if_asked(capsys):
    apnn_hw.sweep(XOR, WIDTHS, workers=1)
    assert "sweep" not in capsys.readouterr().err
    apnn_hw.sweep(XOR, WIDTHS, workers=1, progress=True)
    assert "sweep: 100%" in capsys.readouterr().err
