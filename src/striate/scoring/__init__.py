"""How well predictions match held-out responses."""
