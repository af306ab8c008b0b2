"""Geometries with their wavelets, behind one protocol."""
