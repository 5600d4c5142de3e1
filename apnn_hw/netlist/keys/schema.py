"""The keys of a netlist, version 1. `docs/reference/netlist.md` says what each means."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator, StrictStr

from apnn_hw.arithmetic.units import parse_time_unit
from apnn_hw.circuit import Trigger
from apnn_hw.errors import InputError, quoted
from apnn_hw.netlist.keys.fields import (
    Array,
    Count,
    NonNegative,
    Number,
    Positive,
    Section,
    Whole,
    one_of,
)
from apnn_hw.netlist.keys.machine import MachineKeys
from apnn_hw.netlist.keys.network import OWN, NetworkKeys, NetworkLinkKeys
from apnn_hw.netlist.keys.roles import declared
from apnn_hw.netlist.keys.timing import BusSpec, CornerSpec, DomainSpec, TimingKeys, TimingLinkKeys
from apnn_hw.netlist.keys.words import WordKeys, WordLinkKeys
from apnn_hw.theory.training import RANK_TOLERANCE

__all__ = [
    "LAYER_KEYS",
    "LINK_KEYS",
    "VERSION",
    "LayerSpec",
    "LibrarySpec",
    "LinkSpec",
    "NetlistSpec",
]

VERSION = 1


def _version(number: Any) -> int:
    if number != VERSION or isinstance(number, bool):
        raise InputError(
            f"{quoted(number)} is not a version that this release reads; use {VERSION}"
        )
    return VERSION


class LinkSpec(TimingLinkKeys, WordLinkKeys, NetworkLinkKeys):
    """The keys of a link, which are declared by subject."""


class LayerSpec(TimingKeys, MachineKeys, WordKeys, NetworkKeys):
    """The keys of a layer, which are declared by subject."""

    links: Annotated[dict[str, LinkSpec], OWN] = Field(default={}, alias="from")

    @property
    def fires_on(self) -> Trigger:
        return self.trigger or (
            "clock" if self.kind == "floating" or self.domain is not None else "change"
        )

    @property
    def projection_sources(self) -> list[str]:
        return [source for source, link in self.links.items() if link.is_("projection")]

    @property
    def factor_sources(self) -> list[str]:
        return [source for source, link in self.links.items() if link.is_("factor")]

    def is_trained_from(self, source: str) -> bool:
        return source in self.projection_sources + self.factor_sources


LAYER_KEYS, LINK_KEYS = declared(LayerSpec), declared(LinkSpec)


class LibrarySpec(Section):
    patterns: Array = None
    basis: Array = None
    rank_tolerance: Annotated[Positive, Field(lt=1)] = RANK_TOLERANCE


class MappingSpec(Section):
    """How the columns of a user's table become neurons, as `docs/reference/mapping.md` says."""

    names: list[StrictStr] | None = None
    columns: Array = None
    categories: list[StrictStr] | None = None
    units: list[StrictStr] | None = None
    fill: Array = None
    offset: Array = 0
    scale: Array = 1
    constant: Number | None = None
    label: Whole | None = None
    classes: Array = None
    readout: Annotated[str, one_of("readout", "largest", "sign")] = "largest"
    image: Annotated[list[Count], Field(min_length=2, max_length=3)] | None = None
    white: Positive | None = None


class MasksSpec(Section):
    """The neurons that runs lose. `docs/reference/machines.md` has the families."""

    lost: Array
    noise: Annotated[NonNegative, Field(lt=1e100)] = 0
    runs: Count = 256
    limit: Positive = 0.02


class NetlistSpec(Section):
    version: Annotated[int, PlainValidator(_version)] = VERSION
    name: StrictStr | None = None
    seed: Whole = 0
    chip: Whole = 0
    time_unit: Annotated[str, PlainValidator(parse_time_unit)] | None = None
    technology: Array = None
    stimulus: Array = None
    max_steps: Count | None = None
    settling_band: Positive | None = None
    tolerance: Annotated[Positive, Field(lt=1)] = 1e-9
    library: LibrarySpec = Field(default_factory=LibrarySpec)
    mapping: MappingSpec = Field(default_factory=MappingSpec)
    corner: StrictStr = "typical"
    corners: dict[str, CornerSpec] = Field(default_factory=dict)
    domains: dict[str, DomainSpec] = Field(default_factory=dict)
    buses: dict[str, BusSpec] = Field(default_factory=dict)
    masks: MasksSpec | None = None
    layers: dict[str, LayerSpec]
    origin: dict[str, Any] | None = None

    def trained_sources(self, name: str) -> list[str]:
        """The layers that a floating one is trained on: directly, or through its coefficients."""
        layer = self.layers[name]
        coefficients = self.coefficients_of(name)
        return (
            self.layers[coefficients].factor_sources if coefficients else layer.projection_sources
        )

    def coefficients_of(self, name: str) -> str | None:
        """The hidden layer through which a factored floating one reaches itself."""
        layer = self.layers[name]
        others = (source for source in layer.factor_sources if source != name)
        return next(others, None) if layer.kind == "floating" else None
