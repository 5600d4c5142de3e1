"""Verilog for a fixed-point circuit, with a testbench that holds it to the simulator's trace."""

from apnn_hw.export.verilog.export import export_verilog

__all__ = ["export_verilog"]
