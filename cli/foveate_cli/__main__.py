"""`python -m foveate_cli`, which is how torchrun starts training."""

from foveate_cli.main import main

if __name__ == "__main__":
    main()
