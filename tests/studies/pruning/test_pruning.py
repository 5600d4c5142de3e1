import re
import tracemalloc

import numpy as np
import pytest

import apnn_hw
from apnn_hw import InputError, RequirementError, load, prune, simulate, total_error
from apnn_hw.loop.linear import loop_of
from tests.conftest import NETLISTS
from tests.study_nets import (
    classifier,
    example,
    explicit,
    fresh_error,
    inputs,
    reloaded,
    shapes,
    stored,
    trained,
)

SHAPES = shapes()


@pytest.fixture(autouse=True)
def few_fresh_masks(monkeypatch):
    monkeypatch.setattr("apnn_hw.studies.measures.fresh_masks._SOLVED", 1024)
    monkeypatch.setattr("apnn_hw.studies.measures.fresh_masks._SIMULATED", 256)


@pytest.mark.parametrize("seed", [0, 1])
def test_total_error_of_a_linear_circuit_is_its_closed_form(seed):
    netlist = example("digits").ideal
    given, wanted = np.hsplit(netlist.patterns, 2)
    gain = np.linalg.norm(np.linalg.pinv(given) @ wanted) / np.sqrt(32)
    errors = total_error(netlist, 0.01, seed=seed)
    assert errors.noise_gain == pytest.approx(gain, rel=1e-4)
    assert errors.total_error == pytest.approx(0.01 * gain, rel=1e-4)


def test_noise_goes_through_hidden_layers():
    xor = example("xor")
    assert total_error(xor, 0.02).total_error == pytest.approx(
        fresh_error(xor, 0.02, 4000), rel=0.05
    )


@pytest.mark.parametrize(("name", "most"), [("crops", 3.7), ("digits", 9.6)])
def test_the_limit_holds_on_fresh_noise_with_few_links(name, most, cli):
    line = ("--max-error", 0.02, "--input-noise", 0.01, "--out", "small.toml", "--json")
    report = cli("prune", NETLISTS / f"{name}.toml", *line)
    small = load("small.toml")
    assert report["links"] == small.circuit.links <= most * small.circuit["y"].size
    assert max(fresh_error(small, 0.01, 64, seed) for seed in range(5)) <= 0.02
    assert cli("run", "small.toml", "--json")["rms_error"] == pytest.approx(report["recall_error"])
    assert small.circuit["y"].timing.latency_ps[0] == 2000
    assert small.set(["defaults.weight_format=s8"]).circuit["y"].blocks[0].formats[0].bits == 8


def test_each_method_beats_the_one_before():
    digits = example("digits")
    ways = [{"method": "magnitude"}, {"method": "magnitude", "fold": True}, {"method": "refit"}, {}]
    links = [prune(digits, 0.02, **way).report["links"] for way in ways]
    assert (np.diff(links) < 0).all()


@pytest.mark.parametrize("method", ["surgeon", "magnitude", "neurons"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_pruned_to_a_netlist_that_runs(shape, method, tmp_path):
    netlist = SHAPES[shape]
    limit = max(0.03, 1.5 * total_error(netlist, 0.01).total_error)
    pruned = prune(netlist, limit, method=method)
    written = reloaded(pruned.netlist, tmp_path)
    assert written.circuit.links == pruned.report["links"] <= netlist.circuit.links
    if len(netlist.patterns):
        assert total_error(written, 0.01, seed=5).total_error <= limit
    else:
        errors = simulate(written).state["y"] - simulate(netlist).state["y"]
        assert np.sqrt(np.mean(errors**2)) <= limit
    for layer in netlist.circuit:
        for block in (block for block in layer.blocks if block.unity):
            after = written.circuit[layer.name].block(block.source)
            assert after.unity and len(after) == len(block)


def test_a_homogeneous_network_stays_recurrent_for_its_masks():
    patterns = example("digits").patterns
    closed = np.random.default_rng(0).random((6, 64)) < 0.7
    netlist = stored(patterns, y=trained(64, "y"))
    pruned = prune(netlist, 0.02, stimuli=np.where(closed, 0.0, np.nan))
    assert pruned.report["masks"] == 6 and pruned.report["links"] < netlist.circuit.links / 3
    errors = []
    for mask in closed:
        assert 0 < loop_of(pruned.netlist.circuit, mask).radius < 1
        errors.append(simulate(pruned.netlist, np.where(mask, patterns, np.nan)).rms_error)
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(pruned.report["recall_error"])
    with pytest.raises(InputError, match="cannot be folded, because floating neurons are clamped"):
        prune(netlist, 0.02, fold=True)


def test_a_loop_that_delay_breaks_is_never_returned():
    late = example("six_neuron", {"layers.y.from.y.delay": "40ns"})
    assert not total_error(late).stable
    with pytest.raises(RequirementError):
        prune(late, 0.1, method="magnitude")
    kept = prune(late, links=18, method="magnitude").netlist
    assert kept.circuit.links < 18 and set(simulate(kept).outcome) == {"settled"}


def test_folding_is_given_up_where_it_adds_links():
    random = np.random.default_rng(0)
    narrow = {
        "m": explicit("floating", 1, x=random.normal(size=(1, 12))),
        "y": explicit("floating", 12, m=random.uniform(1, 2, (12, 1))),
    }
    stimulus = random.normal(size=(40, 12))
    netlist = apnn_hw.Netlist({"stimulus": stimulus, "layers": {"x": inputs(12), **narrow}})
    report = prune(netlist, 1e-3, 0).report
    assert report["links"] == 24 and not report["folded"]


@pytest.mark.parametrize("fold", [True, False])
def test_limits_on_links_fan_in_and_wires_hold(fold):
    circuit = prune(
        example("digits"), links=150, fan_in=6, wire_length=6, fold=fold
    ).netlist.circuit
    receivers, sources, _, _ = circuit.link_table()
    places = np.vstack([layer.positions for layer in circuit])
    assert 100 < circuit.links <= 150 and circuit["y"].fan_in.max() <= 6
    assert np.abs(places[receivers] - places[sources]).sum(axis=1).max() <= 6


def test_a_dropped_hidden_neuron_takes_its_own_links_with_it():
    netlist = classifier()
    whole, ours = (prune(netlist, 0.27, method=method).netlist for method in ("neurons", "surgeon"))
    assert ours.circuit.links < whole.circuit.links < netlist.circuit.links / 3
    read = np.unique(ours.circuit["y"].block("h").sources)
    assert np.array_equal(np.flatnonzero(ours.circuit["h"].fan_in), read)
    assert fresh_error(ours, 0.01, 5) <= 0.27


def test_a_binary_point_gives_way_to_folded_weights():
    pruned = prune(example("digits", {"defaults.weight_format": "s16f15"}), 0.02).netlist
    assert np.abs(pruned.circuit["y"].blocks[0].weights).max() > 1


def test_an_unmet_limit_says_what_can_be_met(cli, tmp_path):
    digits = NETLISTS / "digits.toml"
    message = cli("prune", digits, "--max-error", 0.001, "--out", "no.toml", status=1)
    assert not list(tmp_path.iterdir())
    cli("prune", digits, "--max-error", re.search(r"can meet ([\d.]+),", message)[1])
    assert "needs 303 links" in cli("prune", digits, "--max-error", 0.02, "--links", 99, status=1)
    assert "4, its unity links" in cli("prune", NETLISTS / "xor.toml", "--links", 3, status=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "no limit to prune to"),
        (("--max-error", "nan"), "max_error: nan is out of range"),
        (("--links", -1), "links: -1 is out of range"),
        (("--links", 9, "--input-noise", -1), "input_noise"),
        (("--fan-in", 0), "fan_in"),
        (("--links", 9, "--method", "surgen"), "did you mean 'surgeon'"),
        (("--links", 9, "--out", NETLISTS / "xor.toml"), "xor.toml"),
    ],
)
def test_bad_input_is_named(cli, arguments, words):
    assert words in cli("prune", NETLISTS / "xor.toml", *arguments, status=2)


def test_memory_follows_the_links():
    patterns = np.random.default_rng(0).uniform(-1, 1, (8, 400))
    dense = stored(patterns, x=inputs(200), y=trained(200, "x", "y"))
    pruned, peaks = prune(dense, links=1600, method="magnitude").netlist, []
    for netlist in (dense, pruned):
        tracemalloc.start()
        simulate(apnn_hw.Netlist(netlist.document), until="100ns")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The neurons and the library cost the same in both.
    assert peaks[1] < peaks[0] / 5


def test_a_sample_of_masks_stands_for_others_like_it():
    random = np.random.default_rng(1)
    patterns = random.normal(0, 0.3, (4, 32))
    masks = random.permuted(np.tile(np.arange(32) < 16, (8 + 256, 1)), axis=1)
    netlist = apnn_hw.Netlist(
        {"library": {"patterns": patterns}, "layers": {"y": trained(32, "y")}}
    )
    pruned = prune(netlist, 0.02, stimuli=np.where(masks[:8], 0.0, np.nan))
    fresh = total_error(pruned.netlist, 0.01, np.where(masks[8:], 0.0, np.nan), seed=5)
    assert fresh.total_error < pruned.report["fresh_masks_error"] <= 0.02
    assert pruned.report["links"] < netlist.circuit.links / 2
    assert pruned.report.total_error == pytest.approx(fresh.total_error, rel=0.2)
    assert 0 < pruned.report.failing_share < 0.2
    own = total_error(netlist, 0.01, np.where(masks[:8], 0.0, np.nan))
    with pytest.raises(RequirementError, match="it can meet"):
        prune(netlist, 1.05 * own.total_error_bound, stimuli=np.where(masks[:8], 0.0, np.nan))


def test_a_limit_that_the_words_are_too_short_for_says_so():
    with pytest.raises(RequirementError, match=r"Unpruned and with no noise it has 0\.\d+"):
        prune(example("digits", {"defaults.state_format": "s4"}), 0.02)


def test_a_neuron_that_a_few_masks_never_lose_keeps_its_links_unless_that_is_no_chance():
    patterns = np.random.default_rng(0).normal(0, 0.3, (2, 24))
    netlist = apnn_hw.new(patterns, architecture="homogeneous").netlist.set({"stimulus": None})

    def pruned_for(losable, lost):
        masks = np.ones((16, 24), bool)
        masks[:, :losable] = np.arange(losable) >= lost
        masks[:, :losable] = np.random.default_rng(1).permuted(masks[:, :losable], axis=1)
        pruned = prune(netlist, 0.03, stimuli=np.where(masks, 0.0, np.nan)).netlist
        return masks.all(axis=0), pruned

    never_lost, pruned = pruned_for(24, 2)
    alone = np.where(np.eye(24, dtype=bool)[never_lost], np.nan, 0.0)
    assert never_lost.sum() > 2 and total_error(pruned, 0.01, alone).total_error < 0.03
    never_lost, pruned = pruned_for(10, 4)
    assert never_lost.sum() == 14 and not pruned.circuit.layers[0].fan_in[never_lost].any()
