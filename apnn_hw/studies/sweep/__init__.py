"""Sweeps over a netlist's keys."""
