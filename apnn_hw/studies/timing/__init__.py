"""Whether a circuit converges under its clocks and delays, and under others."""
