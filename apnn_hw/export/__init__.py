"""A `Circuit` or a `Result` as files for other tools: CSV, VCD, Verilog and SPICE."""
