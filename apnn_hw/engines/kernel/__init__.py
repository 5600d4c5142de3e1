"""The compiled parts of the engines. The SimPy engine shares `clocks` and `recorder`."""
