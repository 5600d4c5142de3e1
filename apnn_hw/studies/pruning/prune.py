"""The fewest links within an error limit, or the least error within a link budget."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from apnn_hw.errors import InputError, RequirementError, choose, require_number
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.building import hardware_of
from apnn_hw.netlist.rewiring import count_links
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Reported
from apnn_hw.studies.digits.search import DigitSearch, digit_obstacle
from apnn_hw.studies.measures.fresh_masks import FreshMasks
from apnn_hw.studies.measures.total_error import Errors, Workload
from apnn_hw.studies.pruning.pruner import METHODS, Pruner
from apnn_hw.theory.search import first_passing

__all__ = ["PruneReport", "Pruned", "fewest_links", "prune", "pruning_curves", "within_budget"]

_CURVE_POINTS = 16
_SPARE_SOURCES = (1, 1.05, 1.15, 1.3)


@dataclass(frozen=True)
class Candidate:
    netlist: Netlist
    errors: Errors
    size: int = 0
    """What `Pruner.at` was given."""

    @property
    def links(self) -> int:
        return count_links(self.netlist.circuit)


class Sparsity(Errors):
    """How many links a circuit has, and how well it recalls on runs that no search saw."""

    links: int
    links_per_neuron: float
    largest_fan_in: int
    longest_wire: float
    sources_used: int
    fresh_masks_error: float
    """The bound that the search held to on new masks; NaN if the masks are not a sample."""


class PruneReport(Sparsity):
    """What `apnn-hw prune --json` prints."""

    netlist: str
    method: str
    folded: bool
    input_noise: float
    masks: int
    before: Sparsity


@dataclass(frozen=True)
class Pruned(Reported):
    netlist: Netlist
    report: PruneReport


def _candidate(pruner: Pruner, size: int, limit: float = math.inf) -> Candidate:
    netlist = pruner.at(size)
    return Candidate(netlist, pruner.workload.measure(netlist, limit=limit, give_up=True), size)


def _ladder(fewest: int, most: int, steps: int) -> list[int]:
    sizes = np.geomspace(max(min(fewest, most), 1), max(most, 1), steps)
    return sorted({min(round(size), most) for size in sizes.tolist()})


def _error_of(design: Candidate) -> float:
    return design.errors.total_error_bound


def _links_of(design: Candidate) -> int:
    return design.links


def _rounded_up(error: float) -> float:
    """So that asking for the figure in a message succeeds."""
    return float(f"{error * 1.001:.4g}")


def fewest_links(pruner: Pruner, max_error: float, fresh: FreshMasks) -> Candidate:
    """The smallest design found that stays within the limit on new noise and masks."""
    passed: list[Candidate] = []

    def bound_of(design: Candidate) -> float:
        return fresh.bound(design.netlist, _error_of(design)) if design.errors.stable else math.inf

    def passes(size: int) -> bool:
        design = _candidate(pruner, size, max_error)
        if met := _error_of(design) <= max_error and bound_of(design) <= max_error:
            passed[:] = [design]
        return met

    # From below, since small circuits are quick to try, and larger ones are not always stable.
    fewest = max(pruner.most // 256, 1)
    sizes = _ladder(fewest, pruner.most, (pruner.most // fewest).bit_length() + 1)
    for failed, size in pairwise([-1, *sizes]):
        if passes(size):
            first_passing(failed, size, passes, resolution=1 / 500)
            return passed[0]
    best = min((_candidate(pruner, size) for size in sizes), key=bound_of)
    if math.isinf(bound := bound_of(best)):
        raise RequirementError(
            "no pruned circuit is stable; fold it, relax the limits, or check it with `analyze`"
        )
    raise RequirementError(
        f"no circuit that '{pruner.method}' finds has a total error of {max_error:g} at input "
        f"noise {pruner.workload.input_noise:g}; it can meet {_rounded_up(bound):g}, with "
        f"{best.links:,} links{_blamed(pruner, max_error)}"
    )


def _blamed(pruner: Pruner, max_error: float) -> str:
    recall = pruner.workload.measure(pruner.netlist, limit=0, give_up=True).recall_error
    hint = f". Unpruned and with no noise it has {recall:.4g}; `apnn-hw precision` says why"
    return hint * (max_error < recall < math.inf)


def within_budget(pruner: Pruner, links: int) -> Candidate:
    """The largest stable design with at most so many links, counting those that cannot go."""

    @cache
    def count(size: int) -> int:
        return count_links(pruner.at(size).circuit)

    if count(0) > links:
        raise RequirementError(
            f"no circuit has only {links:,} links; it can meet {count(0):,}, its unity links"
        )
    size = min(links, pruner.most)
    if count(size) > links:
        size = first_passing(0, size, lambda size: count(size) > links) - 1
    while not (design := _candidate(pruner, size)).errors.stable and size:
        size = size * 15 // 16
    if not design.errors.stable:
        raise RequirementError("no pruned circuit is stable: the unity links make a loop")
    return design


def _best(
    pruner: Pruner, search: Callable[[Pruner], Candidate], cost: Callable[[Candidate], float]
) -> Candidate:
    """A hidden neuron's own links go only with it, so the surgeon also tries with fewer of them."""
    designs = [search(pruner)]
    if pruner.method == "surgeon" and pruner.has_hidden_weights:
        with suppress(RequirementError):
            fewest = search(pruner.variant("neurons")).size
            for sources in sorted({round(fewest * spare) for spare in _SPARE_SOURCES}):
                designs.append(search(pruner.variant("surgeon", sources)))
    return min(designs, key=cost)


def pruning_curves(
    netlist: Netlist, workload: Workload
) -> Iterator[tuple[str, list[int], list[Errors]]]:
    """Each method's links and errors, from one weight for each floating neuron up to all."""
    for method in METHODS:
        curves = [Pruner(netlist, workload, method)]
        if method == "magnitude" and curves[0].has_loop and not curves[0].unfoldable:
            curves.append(Pruner(netlist, workload, method, fold=True))
        for each in curves:
            fewest = 1 if method == "neurons" else int(workload.floating.sum())
            designs = (_candidate(each, size) for size in _ladder(fewest, each.most, _CURVE_POINTS))
            links, errors = zip(*((d.links, d.errors) for d in designs), strict=True)
            yield method + ", folded" * each.folds, list(links), list(errors)


@shows_progress
def prune(
    netlist: Netlist,
    max_error: float | None = None,
    input_noise: float = 0.01,
    *,
    links: int | None = None,
    method: str = "surgeon",
    fold: bool | None = None,
    fan_in: int | None = None,
    wire_length: float | None = None,
    stimuli: Any = None,
    progress: Progress = None,
) -> Pruned:
    """Prune to a limit on total error, to a budget of links, or to both.

    Args:
        input_noise: The standard deviation of the noise on every clamped neuron.
        links: The most links in the whole circuit.
        method: "surgeon", "refit", "magnitude", "neurons" to drop whole sources, or "digits"
            for the least adders in the netlist's technology, which also chooses its words.
        fold: Whether to store the steady state and drop the loop. By default it is done where
            the clamps are fixed, except by "magnitude".
        fan_in: The most links into one neuron.
        wire_length: The longest link, as a Manhattan distance between `positions`.
        stimuli: What to prune for, in place of the library; or a family of clamp masks.
    """
    if max_error is None and links is None and fan_in is None and wire_length is None:
        raise InputError("there is no limit to prune to; give max_error or links")
    for name, limit in (("max_error", max_error), ("links", links)):
        require_number(name, 0 if limit is None else limit, 0)
    workload = Workload.of(netlist, stimuli, input_noise, netlist.spec.seed)
    fresh = FreshMasks(netlist, workload, of_its_family=stimuli is None)
    if (method := choose(method, [*METHODS, "digits"], "method")) == "digits":
        if max_error is None or {links, fan_in, wire_length} != {None} or fold is False:
            raise InputError("method: 'digits' needs max_error, folds, and takes no other limit")
        design, folds = _by_digits(netlist, workload, max_error), True
    else:
        limits: dict[str, Any] = {"fan_in": fan_in, "wire_length": wire_length}
        pruner_for = partial(Pruner, netlist, workload, method, losable=fresh.losable, **limits)
        design, folds = _by_links(pruner_for, fresh, max_error, links, fold)
    unseen, limit = fresh.workload(netlist.spec.seed + 1), max_error or math.inf
    before, after = (
        _sparsity(n, workload, unseen, fresh, limit) for n in (netlist, design.netlist)
    )
    if fresh.apply and max_error is not None and after.total_error > max_error:
        raise RequirementError(
            f"the circuit that was found has a total error of {after.total_error:.4g} on new "
            f"masks, and fails {after.failing_share:.2%} of them; ask for a lower max_error"
        )
    report = PruneReport(
        netlist=netlist.name,
        method=method,
        folded=folds,
        input_noise=input_noise,
        masks=len(workload.masks),
        **after,
        before=before,
    )
    return Pruned(design.netlist.made_from(netlist), report)


def _by_links(
    pruner_for: Callable[..., Pruner],
    fresh: FreshMasks,
    max_error: float | None,
    links: int | None,
    fold: bool | None,
) -> tuple[Candidate, bool]:
    """The design, and whether it is folded."""
    netlist = (pruner := pruner_for(fold=fold)).netlist
    budget = partial(within_budget, links=netlist.circuit.size**2 if links is None else int(links))
    if max_error is None:
        design = _best(pruner, budget, _error_of)
    else:
        fewest = partial(fewest_links, max_error=max_error, fresh=fresh)
        design = _best(pruner, fewest, _links_of)
        if fold is None and pruner.folds and design.links > count_links(netlist.circuit):
            # Folding has filled in a sparse loop, or a chain with a narrow middle.
            with suppress(RequirementError):
                other = _best(unfolded := pruner_for(fold=False), fewest, _links_of)
                if other.links < design.links:
                    pruner, design = unfolded, other
        if links is not None and design.links > links:
            raise RequirementError(
                f"a total error of {max_error:g} needs {design.links:,} links; with {links:,} it "
                f"can meet {_rounded_up(_error_of(_best(pruner, budget, _error_of))):g}"
            )
    return design, pruner.folds


def _by_digits(netlist: Netlist, workload: Workload, max_error: float) -> Candidate:
    if cause := digit_obstacle(netlist, workload):
        raise InputError(f"method: 'digits' cannot be used, because {cause}; use 'surgeon'")
    require_number("max_error", max_error, 1e-100)
    search = DigitSearch(netlist, workload, max_error, netlist.technology)
    made = search.designs(lambda each: workload.measure(each).total_error_bound)
    designs = [Candidate(each, workload.measure(each)) for each in made]
    if not (passing := [each for each in designs if _error_of(each) <= max_error]):
        nearest = _rounded_up(min(map(_error_of, designs)))
        raise RequirementError(
            f"'digits' finds no total error of {max_error:g}; its least is {nearest:g}"
        )
    return min(
        passing, key=lambda k: sum(hardware_of(k.netlist, interface="bare").area_um2.values())
    )


def _sparsity(
    netlist: Netlist, workload: Workload, unseen: Workload, fresh: FreshMasks, limit: float
) -> Sparsity:
    circuit, errors, bound = netlist.circuit, unseen.measure(netlist, limit=limit), math.nan
    if fresh.apply:
        # Masks that were given may be harder than those that are made from them.
        own = workload.measure(netlist, limit=limit)
        bound = fresh.bound(netlist, own.total_error_bound) if own.stable else math.inf
        errors = max(errors, own, key=lambda each: each.total_error)
    receivers, sources, weights, _ = circuit.link_table()
    receivers, sources = receivers[weights != 0], sources[weights != 0]
    positions, floating = circuit.positions, circuit.mask("floating")
    lengths = np.abs(positions[receivers] - positions[sources]).sum(axis=1)
    return Sparsity(
        links=count_links(circuit),
        links_per_neuron=float(floating[receivers].sum() / floating.sum()),
        largest_fan_in=int(np.bincount(receivers).max(initial=0)),
        longest_wire=float(lengths.max(initial=0)),
        sources_used=int(np.count_nonzero(~floating[np.unique(sources)])),
        **errors,
        fresh_masks_error=bound,
    )
