"""Recordings: stimuli, responses and what is known about each."""
