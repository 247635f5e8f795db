"""Single-trial responses to movies, after Köster & Olshausen (2013)."""
