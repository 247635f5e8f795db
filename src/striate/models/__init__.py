"""The kinds of model, and the runs that a study makes of them. Planning uses them, so none imports torch at once."""
