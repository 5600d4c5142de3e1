"""How few bits will do."""
