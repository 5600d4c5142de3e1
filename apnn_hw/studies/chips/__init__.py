"""Analog circuits over many manufactured chips."""
