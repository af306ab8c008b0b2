"""Wavelets on the HEALPix sphere, as local filters on a pyramid."""
