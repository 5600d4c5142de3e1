"""How few links will do."""
