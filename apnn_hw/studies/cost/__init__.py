"""What a recall costs in energy, area and time."""
