"""Redrawing masks from the picture: VAPOR, DenseCRF, and a guarded default."""
