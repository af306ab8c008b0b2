"""Batch runs: configs, the command line, and reports."""
