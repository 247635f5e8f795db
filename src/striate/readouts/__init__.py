"""Readouts: from a layer's features to each neuron's response."""
