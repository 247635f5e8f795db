"""Small networks over the layers of a frozen one, trained on the recording."""
