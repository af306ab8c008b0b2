"""Wavelets by FFT, on lines, planes and cubes."""
