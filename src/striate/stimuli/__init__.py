"""Stimuli as models see them."""
