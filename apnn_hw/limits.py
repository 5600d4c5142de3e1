"""The largest jobs that are accepted. Each is checked before its memory is allocated."""

from dataclasses import dataclass

from apnn_hw.errors import InputError

__all__ = [
    "CALIBRATION_DESIGNS",
    "CHIPS",
    "CROSSBAR_WIRES",
    "CYCLES",
    "DOMAINS_OR_BUSES",
    "FILE_BYTES",
    "LAYERS",
    "LINKS",
    "NEURONS",
    "REWIRED_NEURONS",
    "RUNS",
    "SPICE_ELEMENTS",
    "STAGES",
    "SWEEP_POINTS",
    "TILES",
    "TIME_PS",
    "TRACE_ROWS",
    "VALUES",
    "Limit",
]


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    way_out: str

    def check(self, amount: float) -> None:
        if amount > self.most:
            shown = f"{amount:,.0f}" if amount < 1e18 else "more than 10^18"
            raise InputError(
                f"{shown} {self.what} is past the limit of {self.most:,}; {self.way_out}"
            )


LAYERS = Limit(1_000, "layers", "join some of them")
NEURONS = Limit(1_000_000, "neurons", "use smaller layers")
LINKS = Limit(50_000_000, "links", "use smaller layers, or pruned weights in a sparse .npz file")
RUNS = Limit(10_000_000, "runs", "split the stimuli, and number them with first_run")
VALUES = Limit(250_000_000, "values in one table", "use fewer rows at a time")
TIME_PS = Limit(10**15, "ps", "use a time of 1000 s at most")
CYCLES = Limit(10**9, "clock cycles in one run", "use a shorter time")
TRACE_ROWS = Limit(50_000_000, "trace rows in memory", "stream it to a file, or choose neurons")
CALIBRATION_DESIGNS = Limit(1000, "designs to fit", "use fewer")
STAGES = Limit(256, "pipeline stages", "use fewer")
SWEEP_POINTS = Limit(1_000_000, "sweep points", "vary fewer keys or values")
FILE_BYTES = Limit(2**30, "bytes in one file", "split it, or save arrays as .npy or sparse .npz")
SPICE_ELEMENTS = Limit(5_000_000, "links and sources in a deck", "use fewer neurons or runs")
REWIRED_NEURONS = Limit(
    8000, "neurons to prune or quantize", "split the network, or set weight_format by hand"
)
CHIPS = Limit(1_000_000, "chips", "use fewer, and start each lot at another `chip`")
CROSSBAR_WIRES = Limit(
    4096, "wires with resistance in one crossbar", "use smaller layers, or set the wires' ohms to 0"
)
TILES = Limit(20_000, "tiles and slices in one layer", "use larger tiles, or fewer slices")
DOMAINS_OR_BUSES = Limit(10_000, "domains or buses", "let more neurons share each")
