"""The statistics, each written once against the bank protocol."""
