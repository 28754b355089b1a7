"""Whole commands as functions: from input files to output files."""
