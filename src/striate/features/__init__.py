"""Models: anything that turns stimuli into named layers."""
