"""Objectives, the optimisation loop, and the solvers built from them."""
