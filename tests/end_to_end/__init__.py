"""Builds models, trains them, and checks the numbers that come out."""
