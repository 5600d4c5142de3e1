"""Results and tables as Matplotlib figures, and the exploration report."""
