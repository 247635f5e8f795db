"""Training the networks whose weights were never published."""
