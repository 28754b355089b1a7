"""Comparing results with labels."""
