"""The cheapest circuit that meets some limits, and the designs that rival it.

A `Family` is a way to wire the network, a `Network` one of its sizes, and a `Choice` the words,
lanes and clocking that make that a circuit. A `Trial` is what a `Judge` found of one circuit.
"""

from apnn_hw.studies.explore.exploration import Exploration
from apnn_hw.studies.explore.search import explore

__all__ = ["Exploration", "explore"]
