"""From scores to conclusions: choices on validation images, tests on test images."""
