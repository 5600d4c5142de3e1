import csv
import math
from html.parser import HTMLParser
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import binomtest

import apnn_hw
from apnn_hw import InputError, Netlist, RequirementError
from apnn_hw.workers.pool import Pool
from tests.conftest import NETLISTS
from tests.workers.test_pool import in_use

TRAINED = {"weights": "projection"}
PATTERNS = np.random.default_rng(0).uniform(-1, 1, (3, 12))
COSTS = ("energy_pj", "area_um2", "done_ps")
QUICK = {"quick": True, "workers": 1, "analog": False}


def layered(**keys):
    floating = {"kind": "floating", "size": 4, "from": {"x": TRAINED, "y": TRAINED}, **keys}
    layers = {"x": {"kind": "input", "size": 8}, "y": floating}
    return Netlist({"library": {"patterns": PATTERNS}, "layers": layers})


def error_on_new_noise(netlist, stimuli, answers, noise, repeats):
    """With none of the search's own measuring."""
    stimuli, answers = np.tile(stimuli, (repeats, 1)), np.tile(answers, (repeats, 1))
    stimuli = stimuli + np.random.default_rng(99).normal(0, noise, stimuli.shape)
    result = apnn_hw.simulate(netlist, stimuli)
    states = result.states[:, result.circuit.mask("input", "floating")]
    return math.sqrt(np.mean((states - answers)[np.isnan(stimuli)] ** 2))


def clamped(patterns, inputs):
    return np.where(np.arange(patterns.shape[1]) < inputs, patterns, np.nan)


@pytest.fixture(scope="module")
def digits():
    return apnn_hw.explore(apnn_hw.load(NETLISTS / "digits.toml"), 0.02, 0.01, **QUICK)


@pytest.fixture(scope="module")
def small():
    return apnn_hw.explore(layered(), 0.03, **QUICK)


def test_digits_takes_a_few_signed_digits_and_far_less_than_the_baseline(digits):
    assert digits.best.weights == "signed digits" and list(digits.gains) == ["signed digits"]
    assert digits.summary().gain == digits.gains["signed digits"] > 4
    rounded = [row for row in digits.trials if row.status == "met" and row.weights == "rounded"]
    assert 1.3 * digits.best.energy_pj < min(row.energy_pj for row in rounded)


def test_the_saved_designs_give_the_figures_reported(digits, cli, tmp_path):
    digits.save(tmp_path)
    last = f"front/design-{len(digits.front) - 1}"
    for name, row in {
        "best": digits.best,
        "baseline": digits.baseline,
        last: digits.front[-1],
    }.items():
        run = cli("run", f"{name}.toml", "--json")
        for key in (*COSTS, "rms_error", "links"):
            assert run[key] == pytest.approx(row[key], rel=1e-9)
    best = apnn_hw.load(tmp_path / "best.toml")
    assert apnn_hw.total_error(best, 0.01).total_error == digits.best["total_error"]
    fresh = error_on_new_noise(best, clamped(best.patterns, 32), best.patterns, 0.01, 300)
    assert fresh <= 0.02
    assert fresh == pytest.approx(digits.best["total_error"], rel=0.03)
    with (tmp_path / "front.csv").open(encoding="utf-8") as file:
        energies_pj = [float(row["energy_pj"]) for row in csv.DictReader(file)]
    assert energies_pj == [row.energy_pj for row in digits.front]


def test_the_baseline_has_the_smallest_safe_uniform_word(digits):
    def passes(bits):
        word = {"defaults.state_format": f"s{bits}", "defaults.weight_format": f"s{bits}"}
        netlist = apnn_hw.load(NETLISTS / "digits.toml", word | {"layers.y.from.y": None})
        return apnn_hw.total_error(netlist, 0.01).total_error_bound <= 0.02

    bits = digits.baseline["weight_bits"]
    assert [passes(b) for b in range(bits - 1, bits + 3)] == [False, True, True, True]
    assert digits.baseline["architecture"] == "folded"


def test_the_front_meets_the_limit_and_nothing_on_it_is_dominated(digits):
    assert len(digits.front) > 3
    assert all(row["total_error_bound"] <= 0.02 for row in digits.front)
    for one, other in permutations(digits.front, 2):
        assert any(one[key] < other[key] for key in (*COSTS, "total_error_bound"))


def test_analysis_discards_designs_and_says_why(digits):
    discarded = [row for row in digits.trials if row["status"] == "discarded"]
    assert discarded
    assert all(row["reason"] and "energy_pj" not in row for row in discarded)


def test_workers_do_not_change_the_answer(small, monkeypatch):
    with Pool(2) as pool:
        in_use(pool)
        monkeypatch.setattr("apnn_hw.studies.explore.search.Pool", lambda *_: pool)
        shared = apnn_hw.explore(layered(), 0.03, **QUICK)
    assert shared.trials == small.trials
    assert shared.netlist.digest == small.netlist.digest


def test_an_area_limit_is_met_by_another_machine(small):
    smallest = min(small.front, key=lambda row: row.area_um2)
    found = apnn_hw.explore(layered(), 0.03, max_area_um2=1.01 * smallest.area_um2, **QUICK)
    assert all(row.area_um2 <= 1.01 * smallest.area_um2 for row in found.front)
    assert {row.pes for row in small.trials} > {None} < {row.lanes for row in small.trials}


def test_only_designs_on_one_clock_are_tried_unless_others_are_asked_for(small):
    assert {row.clocking for row in small.trials} <= {"one clock", None}
    limit = f"{int(0.9 * small.best.done_ps)}ps"
    found = apnn_hw.explore(layered(), 0.03, max_latency=limit, rtl=False, **QUICK)
    assert "self-timed" in {row.clocking for row in found.trials}
    assert max(found.best.done_ps, found.best.worst_latency_ps) <= 0.9 * small.best.done_ps


def test_what_is_set_on_the_command_line_stays(cli):
    layered().save("net.toml")
    sets = ["--set", "defaults.overflow=wrap", "--set", "layers.x.state_format=s9f7"]
    line = ["--max-error", 0.03, "--quick", "--no-analog", "--workers", 1, "--out", "found"]
    cli("explore", "net.toml", *sets, *line)
    circuit = apnn_hw.load("found/best.toml").circuit
    assert circuit["y"].overflow.name == "WRAP" and str(circuit["x"].state_format) == "s9f7"
    assert circuit["y"].state_format.bits < 9


def test_a_programmable_design_fits_its_part_and_clock_and_can_still_learn():
    options = {"part": "hx8k", "clock": "40MHz", "min_throughput": 1e5, "programmable": True}
    found = apnn_hw.explore(layered(), 0.05, max_luts=900, **options, **QUICK)
    best, exported = found.best, found.export_options(found.best)
    costs = apnn_hw.costs(apnn_hw.simulate(found.netlist), **exported)
    assert costs["luts"] == best["luts"] <= 900 / 1.25 and costs["critical_path_ps"] < 25_000 / 1.3
    assert costs["recalls_per_s"] > best["recalls_per_s"] >= 1e5 and best.clock_ps == 25_000
    assert exported["interface"] == "stream" and found.netlist.spec.layers["y"].programmable
    assert apnn_hw.learn(found.netlist, PATTERNS[:1] * PATTERNS[1:2]).added == [0]


def test_an_interrupted_search_resumes_to_the_same_answer(small, tmp_path, monkeypatch):
    def interrupt(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        apnn_hw.explore(layered(), 0.03, resume_in=tmp_path, progress=interrupt, **QUICK)
    monkeypatch.delattr("apnn_hw.theory.signed_digits.Beam.search")
    found = apnn_hw.explore(layered(), 0.03, resume_in=tmp_path, **QUICK)
    assert 0 < found.resumed < len(found.trials) == len(small.trials)
    assert found.front == small.front and not list(tmp_path.iterdir())


def test_a_design_for_a_sample_of_masks_holds_on_new_ones():
    random = np.random.default_rng(3)
    patterns = random.normal(0, 0.3, (2, 12))
    layers = {"y": {"kind": "floating", "size": 12, "from": {"y": TRAINED}}}
    closed = random.permuted(np.tile(np.arange(12) < 8, (8 + 1000, 1)), axis=1)
    netlist = Netlist({"library": {"patterns": patterns}, "layers": layers})
    found = apnn_hw.explore(netlist, 0.02, stimuli=np.where(closed[:8], 0.0, np.nan), **QUICK)
    answers = np.tile(patterns, (500, 1))
    error = error_on_new_noise(
        found.netlist, np.where(closed[8:], answers, np.nan), answers, 0.01, 1
    )
    assert error == pytest.approx(found.best.total_error, rel=0.1) and error <= 0.02
    assert found.best.total_error_interval[1] < 0.02 and 0 <= found.best.failing_share < 0.3


def test_analog_pes_are_chosen_only_where_allowed():
    cheap = dict.fromkeys(["amplifier_uw", "state_volts", "adc_level_pj", "dac_level_pj"], 0)
    options = QUICK | {"technology": cheap, "analog": None}
    assumed = apnn_hw.explore(layered(), 0.05, **options)
    assert assumed.best["pe"] == "digital"
    assert assumed.rivals["assumed analog"]["energy_pj"] < assumed.best["energy_pj"]
    drawn = {
        k.get_label(): k.get_offsets() for k in apnn_hw.plot_front(assumed).axes[0].collections
    }
    assert drawn["meets the limits"][:, 1].min() > assumed.rivals["assumed analog"]["energy_pj"]
    options |= {"min_yield": 0.8, "chips": 5}
    described = apnn_hw.explore(layered(analog={"mismatch": 0.02}), 0.05, **options)
    assert described.best["yield"] >= 0.8
    assert described.best["pe"] == "analog"
    assert described.netlist.spec.layers["y"].analog.mismatch == 0.02


def test_a_homogeneous_network_keeps_its_loop_and_its_clamps(tmp_path):
    layers = {"y.1": {"kind": "floating", "size": 12, "from": {"y.1": TRAINED}}}
    netlist = Netlist({"library": {"patterns": PATTERNS}, "layers": layers})
    masks = [clamped(PATTERNS, 8)[0], clamped(PATTERNS, 8)[0, ::-1]]
    found = apnn_hw.explore(netlist, 0.03, stimuli=masks, **QUICK)
    assert found.best["architecture"] in ("iterated", "factored")
    assert found.best["energy_pj"] < found.baseline["energy_pj"]
    assert any(row.momentum for row in found.trials)
    assert all(row.max_steps for row in found.trials if "energy_pj" in row)
    assert {"factored", "changes"} <= {
        k for r in found.trials for k in (r.architecture, r.accumulate)
    }
    run = apnn_hw.summarize(apnn_hw.simulate(found.netlist))
    assert run["energy_pj"] == pytest.approx(found.best["energy_pj"])
    # A loop that never rests would run on for 1,023 steps, and not for those that were priced.
    apnn_hw.export_verilog(found.netlist, tmp_path, interface="stream")
    assert f"MAX_STEPS = {found.best.max_steps} " in (tmp_path / "apnn.v").read_text("utf-8")
    hasty = found.netlist.set({"max_steps": max(found.best.max_steps // 2, 1)})
    assert found.best.total_error < 0.03 < apnn_hw.total_error(hasty, 0.01).total_error
    for mask in np.isnan(masks):
        stimuli = np.where(mask, np.nan, PATTERNS)
        assert error_on_new_noise(found.netlist, stimuli, PATTERNS, 0.01, 100) < 0.045


def test_a_classifier_gets_other_hidden_neurons_and_keeps_its_accuracy():
    points = np.random.default_rng(1).uniform(-1, 1, (160, 2))
    table = np.c_[points, points[:, 0] * points[:, 1] > 0]
    netlist = apnn_hw.new(table[:80], label=2, hidden="tanh:8", ridge=0.01).netlist
    found = apnn_hw.explore(netlist, min_accuracy=0.85, test=table[80:], **QUICK)
    assert found.baseline.hidden_neurons == "8 tanh" and found.best.search_accuracy >= 0.85
    untouched = table[81::2]
    test = apnn_hw.map_patterns(found.netlist, untouched)
    outputs = apnn_hw.simulate(found.netlist, test.stimuli).state["y"][:, 0]
    right = int(np.sum((outputs >= 0) == untouched[:, 2]))
    interval = binomtest(right, len(untouched)).proportion_ci(0.99)
    assert found.best.accuracy == right / len(untouched)
    assert found.best.accuracy_interval == pytest.approx(tuple(interval))
    for design in found.designs:
        assert design.circuit.fan_out[design.circuit.mask("hidden")].all()


def test_untouched_rows_steer_nothing_and_may_break_the_promise():
    points = np.random.default_rng(1).uniform(-1, 1, (100, 2))
    table = np.c_[points, points[:, 0] > 0]
    netlist = apnn_hw.new(table[:40], label=2, hidden="none", ridge=0.01).netlist
    wrong = table[40:].copy()
    wrong[1::2, 2] = 1 - wrong[1::2, 2]
    honest, misled = (
        apnn_hw.explore(netlist, min_accuracy=0.8, test=rows, **QUICK)
        for rows in (table[40:], wrong)
    )
    assert honest.netlist.digest == misled.netlist.digest and honest.broken_promise is None
    assert misled.best.accuracy == pytest.approx(1 - honest.best.accuracy)
    with pytest.raises(RequirementError, match="rows that the search never saw"):
        misled.require_promises()


def test_a_limit_that_cannot_be_met_says_what_can():
    weights = {"x": {"weights": [[3.0, 4.0]]}}
    layers = {"x": {"kind": "input", "size": 2}, "y": {"kind": "floating", "size": 1}}
    netlist = Netlist({"layers": layers}, {"layers.y.from": weights})
    options = QUICK | {"stimuli": np.random.default_rng(0).uniform(-1, 1, (9, 2))}
    with pytest.raises(RequirementError, match=r"nearest has a total error of 0\.05"):
        apnn_hw.explore(netlist, 0.01, 0.01, **options)
    with pytest.raises(RequirementError, match=r"the nearest takes [\d,]+ µm²"):
        apnn_hw.explore(netlist, 0.1, 0.01, max_area_um2=1, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_error": None}, "no limit"),
        ({"max_error": 0}, "max_error"),
        ({"max_error": math.nan}, "max_error"),
        ({"input_noise": -1}, "input_noise"),
        ({"min_accuracy": 0.9}, "needs classes"),
        ({"min_accuracy": 90}, "from 0 to 1"),
        ({"max_area_um2": -1}, "max_area"),
        ({"max_latency": "5"}, "no unit"),
        ({"max_latency": "0ns"}, "1 ps or more"),
        ({"minimize": "enrgy"}, "did you mean 'energy'"),
        ({"part": "hx9k"}, "did you mean 'hx8k'"),
        ({"part": "hx8k", "technology": "osu018"}, "needs the technology ice40"),
        ({"max_luts": 100}, "45nm is no FPGA"),
        ({"keep": "overflw"}, "did you mean 'overflow'"),
        ({"min_yield": 0.9}, "only analog PEs"),
        ({"stimuli": [[1, 2]]}, "rows need"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        apnn_hw.explore(layered(), **{"max_error": 0.03} | options)


def test_the_command_overwrites_no_input(cli, tmp_path):
    layered().save(tmp_path / "best.toml")
    line = ["explore", "best.toml", "--max-error", 0.03, "--out"]
    assert "would overwrite" in cli(*line, ".", status=2)
    assert "not a folder" in cli(*line, "best.toml/results", status=2)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_stands_alone_and_shows_names_as_text(cli, tmp_path):
    name, layer = '<b>&"', "<i>$y"
    inputs = {"kind": "input", "size": 8}
    floating = {"kind": "floating", "size": 4, "from": {"x": TRAINED, layer: TRAINED}}
    layered().set({"name": name, "layers": {"x": inputs, layer: floating}}).save("own.toml")
    (tmp_path / "own technology.toml").write_text('name = "<script>"\n')
    line = ["explore", "own.toml", "--max-error", 0.03, "--quick", "--workers", 1, "--out", "new"]
    report = cli(*line, "--technology", "own technology.toml", "--json")
    text = (tmp_path / "new/report.html").read_text(encoding="utf-8")
    page = Page(text)
    assert name in page.texts and layer in page.texts
    assert not {"b", "i", "script", "link", "iframe"} & set(page.tags)
    assert len(page.addresses) == 5 and all(a.startswith("data:image/") for a in page.addresses)
    assert not any(word in text for word in ("http:", "https:", "url(", "@import"))
    assert f"{report['best']['energy_pj']:.3g} pJ" in page.texts
    assert cli("run", "new/best.toml", "--json")["energy_pj"] == report["best"]["energy_pj"]
