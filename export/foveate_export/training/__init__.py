"""Training the R-CNNs and FSRCNN."""
