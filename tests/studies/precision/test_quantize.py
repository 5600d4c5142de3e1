import numpy as np
import pytest

from apnn_hw import RequirementError, costs, load, prune, quantize, simulate, total_error
from apnn_hw.loop.linear import loop_of
from apnn_hw.theory.quantizing import Rounder
from tests.conftest import NETLISTS
from tests.study_nets import classifier, example, fresh_error, reloaded, shapes, stored, trained

SHAPES = shapes()


def recall_error(netlist):
    return np.sqrt(np.mean(simulate(netlist).recall_error ** 2))


@pytest.mark.parametrize("bits", [2, 5, 32])
@pytest.mark.parametrize("seed", range(3))
def test_codes_fit_their_words_and_zeros_stay(seed, bits):
    random = np.random.default_rng(seed)
    ports = random.normal(size=(10, 50))
    weights = (
        random.normal(size=(8, 50)) * (random.random((8, 50)) < 0.8) * np.c_[np.arange(8) ** 4]
    )
    block_of = np.arange(50) // 25
    rounder = Rounder(weights, ports.T @ ports + 1e-3 * np.eye(50), block_of)
    rounded = rounder.rounded(bits, np.ones(2))
    steps = 2.0 ** -rounded.fraction_bits[:, block_of]
    codes = rounded.weights / steps
    assert np.array_equal(codes, np.clip(np.rint(codes), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1))
    assert not rounded.weights[weights == 0].any()
    ours, plain = (
        ports @ (w - weights).T for w in (rounded.weights, np.rint(weights / steps) * steps)
    )
    assert np.linalg.norm(ours) < np.linalg.norm(plain)


@pytest.mark.parametrize(("name", "bits"), [("crops", 5), ("digits", 10)])
def test_short_weights_recall_as_well_as_long_plain_ones(name, bits, cli):
    line = ("--set", "defaults.state_format=float", "--bits", bits, "--out", "q.toml", "--json")
    report = cli("quantize", NETLISTS / f"{name}.toml", *line)
    written = load("q.toml")
    assert {f.bits for block in written.circuit["y"].blocks for f in block.formats} == {bits}
    assert recall_error(written) == pytest.approx(report["compensated"]["stored_error"])
    plain = example(name, {"defaults.state_format": "float", "defaults.weight_format": "s12"})
    assert recall_error(written) < 1.2e-3 < recall_error(plain)
    radii = [loop_of(netlist.circuit).radius for netlist in (written, plain)]
    assert radii[0] == pytest.approx(radii[1], abs=0.01)


def test_the_report_is_what_simulation_gives():
    digits = example("digits")
    unseen = np.loadtxt(NETLISTS / "data/digits.csv", delimiter=",", skiprows=1)[16:48, :32] / 16
    found = quantize(digits, 8, unseen=unseen)
    ours, plain = found.report["compensated"], found.report["plain"]
    assert ours["noisy_error"] == pytest.approx(fresh_error(found.netlist, 0.01, 200), rel=0.03)
    assert plain["stored_error"] == pytest.approx(
        recall_error(digits.set(["defaults.weight_format=s8"]))
    )
    errors = simulate(found.netlist, unseen).state["y"] - simulate(digits.ideal, unseen).state["y"]
    assert ours["unseen_error"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert ours["stored_error"] < plain["stored_error"] / 10


def test_a_pruned_netlist_keeps_its_zeros(tmp_path):
    pruned = reloaded(prune(example("digits"), 0.02).netlist, tmp_path)
    before, after = (
        n.circuit["y"].blocks[0].dense() for n in (pruned, quantize(pruned, 8).netlist)
    )
    assert after.any() and not after[before == 0].any()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gains_and_runs(shape, tmp_path):
    found = quantize(SHAPES[shape], 6)
    ours, plain = found.report["compensated"], found.report["plain"]
    assert ours["stable"] and ours["stored_error"] <= 0.7 * plain["stored_error"]
    circuit = reloaded(found.netlist, tmp_path).circuit
    assert (circuit.weight_matrix() != found.netlist.circuit.weight_matrix()).nnz == 0


def test_output_weights_make_up_for_rounded_hidden_ones():
    pruned = prune(classifier(), links=3000).netlist
    report = quantize(pruned, 5).report
    before = recall_error(pruned)
    assert (
        report["compensated"]["stored_error"] - before
        < (report["plain"]["stored_error"] - before) / 3
    )


def test_a_loop_that_rounding_breaks_is_weakened():
    found = quantize(example("xor"), 4)
    assert not found.report["plain"]["stable"] and found.report["loop_scale"] < 1
    assert 0 < loop_of(found.netlist.circuit).radius < 1


def test_plain_rounding_is_kept_where_it_is_better():
    patterns = np.sign(np.random.default_rng(1).uniform(-1, 1, (3, 20)))
    netlist = stored(patterns, y=trained(20, "y", function="sign"))
    found = quantize(netlist, 2)
    assert found.report["kept"] == "plain" and not found.netlist.trained
    plain = netlist.set(["defaults.weight_format=s2"]).circuit
    assert (found.netlist.circuit.weight_matrix() != plain.weight_matrix()).nnz == 0


@pytest.mark.parametrize("bits", [1, 33])
def test_a_bad_width_is_named(cli, bits):
    assert "use from 2 to 32" in cli("quantize", NETLISTS / "xor.toml", "--bits", bits, status=2)


def test_a_sample_of_runs_tells_the_errors_of_a_large_circuit(monkeypatch):
    crops = example("crops")
    whole = quantize(crops, 6).report.compensated
    monkeypatch.setattr("apnn_hw.studies.precision.quantize._MOST_LINKS_TESTED_IN_FULL", 0)
    sampled = quantize(crops, 6).report.compensated
    assert sampled != whole and sampled == pytest.approx(whole, rel=0.15)


def test_an_error_limit_is_spent_on_area():
    netlist = load(
        NETLISTS / "digits.toml", {"layers.y.from.y": None, "layers.y.state_format": "s10"}
    )
    found = quantize(netlist, 12, max_error=0.02)
    assert found.report.bits < 12 and fresh_error(found.netlist, 0.01, 200) <= 0.02
    nearest = (quantize(netlist, bits).netlist for bits in range(3, 9))
    shortest = next(each for each in nearest if total_error(each, 0.01).total_error_bound <= 0.02)
    area_um2 = costs(simulate(found.netlist))["area_um2"]
    assert area_um2 == pytest.approx(found.report.compensated.area_um2)
    assert area_um2 < 0.95 * costs(simulate(shortest))["area_um2"]
    with pytest.raises(RequirementError, match="allow more bits"):
        quantize(netlist, 2, max_error=0.02)
