"""Small networks trained on the neurons themselves, which differ only in their number of stages."""
