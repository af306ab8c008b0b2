"""Fields and statistics in files."""
