"""The field readout's mathematics: a Gaussian process whose prior makes a neuron's weights local and smooth."""
