"""Interrupts, full disks, read-only installations, old CPUs, and jobs past the limits."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import apnn_hw
from tests.conftest import NETLISTS, ROOT, command

XOR, DIGITS = NETLISTS / "xor.toml", NETLISTS / "digits.toml"


def test_help_and_netlist_errors_load_no_compiler():
    for arguments in (["--help"], ["run", str(XOR), "--set", "layers.y.perod=1"]):
        line = [sys.executable, "-X", "importtime", "-m", "apnn_hw", *arguments]
        imports = subprocess.run(line, capture_output=True, text=True).stderr
        assert "typer" in imports
        assert not {"numba", "matplotlib", "scipy"} & set(imports.replace("|", " ").split())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_the_old_file(stop, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("good")
    endless = ["--set", "defaults.relaxation=1.9", "--until", "3ms", "--trace", trace]
    process = subprocess.Popen(
        [sys.executable, "-m", "apnn_hw", "run", DIGITS, *endless],
        # A shell starts a background job with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(list(tmp_path.iterdir())) < 2 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(stop)
    assert process.wait(60) == (130 if stop == signal.SIGINT else -stop)
    assert trace.read_text() == "good"


def test_ctrl_c_gets_into_a_compiled_kernel():
    """The run would take hours. A timer sends the signal once the kernel has started."""
    netlist = apnn_hw.load(NETLISTS / "crops.toml", ["defaults.relaxation=1.9"])
    apnn_hw.simulate(netlist, until="20ns")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            apnn_hw.simulate(netlist, until="9s")
    finally:
        signal.signal(signal.SIGALRM, before)
    assert apnn_hw.simulate(netlist, until="1us").rms_error.max() < 0.01


def test_a_full_disk_leaves_the_old_file(tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("good")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    ended = command("run", DIGITS, "--trace", trace, preexec_fn=small_disk)
    assert (ended.returncode, "Traceback" in ended.stderr) == (2, False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["good"]


@pytest.mark.parametrize("victim", ["xor.toml", "s.csv"])
@pytest.mark.parametrize("option", ["--trace", "--out"])
def test_no_input_is_overwritten(victim, option, cli, tmp_path):
    shutil.copy(XOR, tmp_path)
    (tmp_path / "s.csv").write_text("0,1\n")
    before = (tmp_path / victim).read_text()
    assert victim in cli("run", "xor.toml", "--stimulus", "s.csv", option, victim, status=2)
    assert (tmp_path / victim).read_text() == before


def test_a_read_only_copy_runs_on_a_cpu_without_avx(tmp_path):
    """A file in the place of each cache folder makes them unwritable, even for root."""
    package = tmp_path / "apnn_hw"
    shutil.copytree(ROOT / "apnn_hw", package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    settings = {"NUMBA_CPU_NAME": "generic", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    settings["NUMBA_CACHE_DIR"] = ""
    ended = command("run", DIGITS, "--out", "final.npy", cwd=tmp_path, env=os.environ | settings)
    assert ended.returncode == 0, ended.stderr
    assert "Compiling" in ended.stderr
    assert list((tmp_path / "cache").rglob("*.nbc"))
    expected = apnn_hw.simulate(apnn_hw.load(DIGITS)).states
    assert np.array_equal(np.load(tmp_path / "final.npy"), expected)


def hollow_array(path, shape):
    """A header that promises more than the file holds."""
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + min(np.prod(shape), 2**25))


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["run", XOR, "--set", "layers.y.size=1000001"], "neurons"),
        (["run", XOR, "--set", "layers.y.size=7100"], "links"),
        (["run", XOR, "--until", "1001s"], "ps"),
        (["run", XOR, "--until", "11s"], "clock cycles"),
        (["run", XOR, "--stimulus", "runs.npy"], "runs"),
        (["run", XOR, "--stimulus", "values.npy"], "values"),
        (["run", XOR, "--stimulus", "huge.csv"], "bytes"),
        (["sweep", XOR, "--vary", "seed=1..1000001", "--out", "s.csv"], "sweep points"),
    ],
)
def test_a_job_past_a_limit_is_refused_in_little_memory_and_time(arguments, limit, tmp_path):
    hollow_array(tmp_path / "runs.npy", (10_000_001, 2))
    hollow_array(tmp_path / "values.npy", (10**9, 2))
    with (tmp_path / "huge.csv").open("w") as file:
        file.truncate(2**30 + 1)

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30 + 2**29,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ended = command(*arguments, cwd=tmp_path, preexec_fn=capped, env=one_thread)
    assert ended.returncode == 2
    assert f"{limit}" in ended.stderr and "past the limit" in ended.stderr


def test_a_trace_too_long_for_memory_is_refused(monkeypatch):
    monkeypatch.setitem(vars(apnn_hw.limits.TRACE_ROWS), "most", 1000)
    with pytest.raises(apnn_hw.InputError, match=r"trace rows in memory .* stream it"):
        apnn_hw.simulate(apnn_hw.load(DIGITS)).trace()


def test_a_chain_of_as_many_layers_as_are_allowed():
    layers = {"0": {"kind": "input", "size": 1}}
    for n in range(1, 1001):
        layers[str(n)] = {"kind": "hidden", "size": 1, "from": {str(n - 1): {"weights": "unity"}}}
    with pytest.raises(apnn_hw.InputError, match="1,001 layers is past the limit"):
        apnn_hw.Netlist({"layers": layers})
    del layers["1000"]
    result = apnn_hw.simulate(apnn_hw.Netlist({"layers": layers}), [[0.5]])
    assert (result.outcome[0], result.last_change_ps[0]) == ("settled", 999_000)
