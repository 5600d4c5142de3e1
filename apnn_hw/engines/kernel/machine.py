"""The compiled engine's view of time: timers, results under way, and each register's history."""

from typing import Annotated, Any

from apnn_hw.datapath.layout import Datapath
from apnn_hw.datapath.shared import FloatArray, IndexArray, IntArray, Rows, Shared, record
from apnn_hw.engines.kernel.clocks import OSCILLATOR
from apnn_hw.engines.kernel.recorder import Recorder
from apnn_hw.engines.kernel.traffic import CROSSING

__all__ = ["BUS", "CLOCK", "PORT", "RING", "Machine"]

RING = record(
    # A line's last few values, in rows of `Datapath.values`. Change n is in row n & mask.
    first_row=int,
    mask=int,
    newest=int,
    newest_ps=int,  # When the last four changes were made.
    second_ps=int,
    third_ps=int,
    fourth_ps=int,
    is_followed=bool,  # Whether it has a history, a listener or a bus.
    reach_ps=int,  # The longest delay of a link from it.
    layer=int,
    static=bool,
    switched=bool,  # Whether a stimulus may move its clamp switch while it has results under way.
    bank=int,
    first_listener=int,
    end_listener=int,
    bus=int,  # −1 if it sends on none.
    waiting_since_ps=int,  # −1 if it has nothing to send.
)

PORT = record(source=int, receiver=int, bank=int, jitter_ps=int)

BUS = record(
    word_ps=int,
    first_sender=int,
    senders=int,
    turn=int,  # Whose word it carries, or carried last.
    is_busy=bool,
    word=float,
    due_ps=int,  # When it next arbitrates; NEVER while nobody has asked for it.
)

CLOCK = record(
    # A bank's results under way, in a ring of slots.
    first_slot=int,
    first_row=int,
    mask=int,
    reads_history=bool,  # Whether any of its sources has a history.
    writes_by_copy=bool,  # Whether its registers have no history, switch or listener.
    may_run_free=bool,
    is_self_timed=bool,
    has_jittered_ports=bool,
    first_crossing=int,
    end_crossing=int,
    static_reach_ps=int,
    oldest=int,
    next=int,
    due_ps=int,  # Of the newest result.
    # Its firings.
    edge=int,
    fire_ps=int,
    fired_ps=int,
    hoisted_ps=int,
    wake_ps=int,  # The earliest port change that a self-timed bank has not yet fired on.
)


class Machine(Shared):
    """The circuit, the stimuli and one thread's working memory, as the event loop reads them."""

    datapath: Datapath
    recorder: Recorder
    # The circuit.
    banks: int
    cursor_count: int
    ports: Annotated[Any, PORT]
    port_rings: IndexArray  # Read at every firing, so kept apart from `ports`.
    port_delays_ps: IntArray
    listeners: IntArray  # Ports of self-timed banks, grouped by source.
    ring_count: int
    initial: FloatArray  # By ring.
    phases_ps: IntArray
    senders: IntArray
    bus_count: int
    crossing_count: int
    quiet_ps: int
    start_ps: int
    stops_when_quiet: int
    # The stimuli.
    columns: int
    column_neurons: IntArray
    stimuli: FloatArray
    frame_times_ps: IntArray
    clock_ages_ps: IntArray
    has_clock_ages: int
    unclaimed_run: IntArray  # One counter for all threads.
    # The vector of runs that is being simulated.
    is_running: int
    frame: int
    last_horizon_ps: int
    active_ps: int  # When a register, node or switch last moved.
    static_changed_ps: int  # When a source of the hoisted sums last changed.
    work_left: int
    history_overflowed: int
    oscillators: Annotated[Any, OSCILLATOR]
    buses: Annotated[Any, BUS]
    bus_due_ps: int  # The earliest of any.
    crossings: Annotated[Any, CROSSING]
    rings: Annotated[Any, RING]
    change_times_ps: IntArray
    cursors: IntArray  # For each jittered port, the number of the change that it shows.
    clocks: Annotated[Any, CLOCK]
    slot_due_ps: IntArray
    slot_fired_ps: IntArray
    results: Rows
    accepts_from_ps: Rows  # By neuron: results of earlier firings are discarded.
    staging: Rows  # A frame's stimuli on their way in, or its registers on their way out.
    # A tournament of the banks' next events. The winner is at 1, and bank b's leaf at leaves + b.
    leaves: int
    timer_keys: IntArray
    timer_banks: IntArray
