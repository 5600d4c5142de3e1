"""Many runs into a table: analysis, sweeps, precision, pruning, yield, cost and exploration."""
