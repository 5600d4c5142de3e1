import csv
import os
import shutil
import signal
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apnn_hw
from apnn_hw import InputError
from apnn_hw.engines.kernel.events import advance
from apnn_hw.studies.measures.summary import metrics
from apnn_hw.studies.sweep.axes import expanded
from apnn_hw.workers.job import load_kernels
from apnn_hw.workers.pool import Pool
from tests.conftest import NETLISTS
from tests.workers.test_pool import in_use, wait_for

DIGITS, XOR = NETLISTS / "digits.toml", NETLISTS / "xor.toml"
STATES, WEIGHTS = "defaults.state_format", "defaults.weight_format"
# It has rows that settle, diverge and are refused, and random ones.
WIDE = [
    f"{STATES}=s6..s14:4,s99",
    f"{WEIGHTS}=s4..s14:3",
    "defaults.rounding=half_even,floor,stochastic",
]


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def digits():
    return apnn_hw.load(DIGITS)


@pytest.fixture(scope="module")
def wide_table(digits, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "wide.csv"
    apnn_hw.sweep(digits, WIDE, seeds=2, out=out, workers=1)
    assert {row["outcome"] for row in rows_of(out)} >= {"settled", "diverged", "refused"}
    return out.read_bytes()


def test_each_row_is_that_point_simulated(digits):
    table = apnn_hw.sweep(digits, {STATES: ["s8", "s12"], WEIGHTS: "s4,s10"}, workers=1)
    for row, (state, weight) in zip(table, product(["s8", "s12"], ["s4", "s10"]), strict=True):
        point = {STATES: state, WEIGHTS: weight}
        result = apnn_hw.simulate(apnn_hw.load(DIGITS, point))
        assert row == point | metrics(result) | apnn_hw.costs(result) | {"message": None}


def test_seeds_repeat_each_point(digits):
    noisy = digits.set({"seed": 5, STATES: "s9"})
    table = apnn_hw.sweep(noisy, "defaults.rounding=floor,stochastic", seeds=2, workers=1)
    assert table.columns["seed"] == [5, 6, 5, 6]
    errors = table.columns["rms_error"]
    alone = apnn_hw.load(DIGITS, {"seed": 6, STATES: "s9", "defaults.rounding": "stochastic"})
    assert errors[0] == errors[1] != errors[2] != errors[3]
    assert errors[3] == metrics(apnn_hw.simulate(alone))["rms_error"]


def test_a_classifier_is_scored_on_test_patterns():
    table = np.array([[-2.0, 0], [-1, 0], [1, 1], [2, 1]])
    netlist = apnn_hw.new(table, label=1, hidden="none", ridge=0.1).netlist
    test = [[-3, 0], [3, 1], [1.5, 1], [-1.5, 1]]
    assert apnn_hw.sweep(netlist, "seed=0", test=test).columns["accuracy"] == [0.75]


def test_keys_can_move_together(digits):
    table = apnn_hw.sweep(digits, f"{STATES},{WEIGHTS}=s10,s12", workers=1)
    assert table.columns[STATES] == table.columns[WEIGHTS] == ["s10", "s12"]
    alone = apnn_hw.simulate(digits.set({STATES: "s12", WEIGHTS: "s12"}))
    assert table.columns["rms_error"][1] == metrics(alone)["rms_error"]


def test_nothing_is_compiled_for_a_point(digits):
    load_kernels()
    before = list(advance.signatures)
    vary = [f"{STATES}=s6,s30,float", "layers.y.trigger=clock,change", "layers.y.lanes=none,2"]
    assert "refused" not in apnn_hw.sweep(digits, vary, until="50ns", workers=1).columns["outcome"]
    assert advance.signatures == before


@pytest.mark.parametrize(
    ("item", "values"),
    [
        ("1..3", "1 2 3"),
        ("2..2", "2"),
        ("-1..1", "-1 0 1"),
        ("s4..s9:2", "s4 s6 s8"),
        ("s8f-1..s8f1", "s8f-1 s8f0 s8f1"),
        ("0..0.3:0.1", "0 0.1 0.2 0.3"),
        ("1ns..2ns:0.5ns", "1ns 1.5ns 2ns"),
        ("64..8:x2", "64 32 16 8"),
        ("../data.csv", "../data.csv"),
        ("a/../b.csv", "a/../b.csv"),
    ],
)
def test_ranges(item, values):
    assert expanded(item) == values.split()


@given(st.integers(-99, 99), st.integers(0, 99), st.integers(1, 9))
def test_a_range_of_tenths_keeps_its_last_value(first, span, step):
    values = expanded(f"{first / 10}..{(first + span) / 10}:{step / 10}")
    assert list(map(float, values)) == [n / 10 for n in range(first, first + span + 1, step)]


@given(st.text('019.:x-e,[]s="', max_size=12))
def test_any_text_gives_values_or_a_message(text):
    try:
        assert expanded(text)
    except InputError as error:
        assert ";" in str(error) or "as in" in str(error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing is varied"),
        (["--vary", "seed"], "not KEY=A,B,C"),
        (["--vary", "seed=1,,2"], "a value is empty"),
        (["--vary", "defaults.stat_format=s8"], "did you mean 'state_format'"),
        (["--vary", "seed=1", "--vary", "seed=2"], "varied twice"),
        (["--vary", "seed=1", "--seeds", "2"], "varied already"),
        (["--vary", "seed=1", "--seeds", "0"], "not a count"),
        (["--vary", "seed=1..1e12"], "sweep points"),
        (["--vary", "seed=0..1000", "--vary", "chip=0..1000"], "sweep points"),
        (["--vary", "defaults.period=1ns..2us"], "differ only in their numbers"),
        (["--vary", "defaults.period=1ns..2ns:10ps"], "in the same unit"),
        (["--vary", "defaults.ridge=0..0.1"], "add a step"),
        (["--vary", "defaults.ridge=0..1:x2"], "ends above 0"),
        (["--vary", f"{STATES}=s8f4..s12f6"], "do not move together"),
        (["--vary", "library.patterns=absent.csv"], "absent.csv"),
        (["--vary", "seed=1", "--until", "soon"], "until"),
        (["--vary", "seed=1", "--plot", "figure.doc"], ".png"),
        (["--vary", "seed=1", "--out", "."], "is a folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, tmp_path, arguments, message):
    assert message in cli("sweep", XOR, *arguments, status=2)
    assert list(tmp_path.iterdir()) == []


def test_a_varied_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "and.csv").write_text("0,0,0\n0,1,0\n1,0,0\n1,1,1\n")
    vary = ["--vary", "library.patterns=and.csv"]
    assert "would overwrite" in cli("sweep", XOR, *vary, "--out", "and.csv", status=2)


def test_the_command_writes_a_table_and_a_plot(cli, tmp_path):
    (tmp_path / "dear.toml").write_text("register_toggle_pj = 1000\n")
    vary = ["--vary", "layers.y.box=[0, 1],[1, 0],none", "--vary", 'name="$a$",=1+1']
    report = cli("sweep", XOR, *vary, "--out", "t.csv", "--plot", "t.png", "--json")
    rows = rows_of(tmp_path / "t.csv")
    assert [row["layers.y.box"] for row in rows[::2]] == ["[0, 1]", "[1, 0]", "none"]
    assert rows[1]["name"] == "'=1+1"
    assert report["outcomes"] == {"settled": 4, "refused": 2}
    assert rows[2]["rms_error"] == "" and "low end is above" in rows[2]["message"]
    assert float(rows[0]["rms_error"]) == report["rows"][0]["rms_error"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dear.toml", "t.csv", "t.png"]
    dear = cli("sweep", XOR, *vary, "--technology", "dear.toml", "--json")
    assert dear["rows"][0]["energy_pj"] > report["rows"][0]["energy_pj"] + 1000


def test_the_plot_has_a_line_for_each_value_of_the_second_key(digits):
    table = apnn_hw.sweep(digits, [f"{STATES}=s8,s12,s16", f"{WEIGHTS}=s4,s12"], workers=1)
    figure = apnn_hw.plot_sweep(table)
    assert [text.get_text() for text in figure.legends[0].texts] == ["s4", "s12", "diverged"]
    heights = [list(line.get_ydata()) for line in figure.axes[0].lines]
    assert table.columns["rms_error"][1::2] in heights
    with pytest.raises(InputError, match="did you mean 'energy_pj'"):
        apnn_hw.plot_sweep(table, "energy")


def test_two_workers_give_the_same_table(digits, wide_table, tmp_path, monkeypatch):
    # The caller could finish so small a sweep before new workers had started.
    with Pool(2) as pool:
        in_use(pool)
        monkeypatch.setattr("apnn_hw.studies.sweep.table.Pool", lambda *_: pool)
        apnn_hw.sweep(digits, WIDE, seeds=2, out=tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == wide_table


def test_a_killed_sweep_resumes_to_the_same_table(cli, wide_table, tmp_path):
    line = ["sweep", DIGITS, *(f"--vary={axis}" for axis in WIDE), "--seeds=2", "--out=t.csv"]
    with subprocess.Popen([sys.executable, "-m", "apnn_hw", *line, "--workers=1"]) as process:
        try:
            wait_for(lambda: any(path.stat().st_size > 10_000 for path in tmp_path.iterdir()))
        finally:
            process.kill()
    (journal,) = tmp_path.iterdir()
    journal.write_bytes(journal.read_bytes()[:-40])
    report = cli(*line, "--workers=1", "--json")
    assert 0 < report["resumed"] < report["points"]
    assert (tmp_path / "t.csv").read_bytes() == wide_table
    assert not journal.exists()


def interrupt(done, total):
    if done == 2:
        raise KeyboardInterrupt


CHANGES = {
    "nothing": {},
    "netlist": {"sets": {"defaults.rounding": "floor"}},
    "values": {"vary": [f"{STATES}=s9..s12", "library.patterns=varied.csv"]},
    "array": {"stimuli": np.full((1, 32), 0.5)},
    "until": {"until": "20ns"},
    "technology": {"technology": {"add_8_pj": 0.01}},
    "own.csv": {},
    "varied.csv": {},
    "stimuli.csv": {},
}


@pytest.mark.parametrize("change", CHANGES)
def test_rows_from_other_inputs_are_never_resumed(tmp_path, change):
    shutil.copytree(NETLISTS, tmp_path, dirs_exist_ok=True)
    patterns = apnn_hw.load(DIGITS).patterns
    data = {"own.csv": patterns, "varied.csv": patterns[:8], "stimuli.csv": patterns[:2, :32]}
    for name, values in data.items():
        np.savetxt(tmp_path / name, values, delimiter=",")

    def run(sets=(), vary=(f"{STATES}=s8..s11", "library.patterns=varied.csv"), **options):
        netlist = apnn_hw.load(tmp_path / "digits.toml", ["library.patterns=own.csv"]).set(sets)
        options = {"stimuli": tmp_path / "stimuli.csv", "workers": 1} | options
        return apnn_hw.sweep(netlist, vary, out=tmp_path / "t.csv", **options)

    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt)
    assert not (tmp_path / "t.csv").exists()
    if change in data:
        np.savetxt(tmp_path / change, data[change] / 2, delimiter=",")
    assert run(**CHANGES[change]).resumed == (2 if change == "nothing" else 0)
    assert not list(tmp_path.glob("*.partial"))


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes, which listen on loopback and serve no pages."""
    import distributed

    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path / "dask"),
    ) as cluster:
        yield cluster


def test_a_cluster_with_no_shared_disk_loses_nothing_with_a_worker(cluster, wide_table, tmp_path):
    shutil.copytree(NETLISTS, tmp_path / "own")
    netlist = apnn_hw.load(tmp_path / "own/digits.toml")
    shutil.rmtree(tmp_path / "own")
    killed = []

    def kill_a_worker(done, total):
        if done == total // 4:
            killed.append(cluster.workers[0].pid)
            os.kill(killed[0], signal.SIGKILL)

    out, address = tmp_path / "t.csv", cluster.scheduler_address
    assert address.startswith("tcp://127.0.0.1:")
    apnn_hw.sweep(netlist, WIDE, seeds=2, out=out, scheduler=address, progress=kill_a_worker)
    assert killed
    assert out.read_bytes() == wide_table
