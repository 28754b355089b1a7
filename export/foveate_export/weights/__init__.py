"""Finding and reading the files that weights come in."""
