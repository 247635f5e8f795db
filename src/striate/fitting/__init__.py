"""Fitting a study: each fit is stored under a key of all that it was made from, so that none is made twice."""
