"""`python -m sluice` is the `sluice` command."""

from _sluice_command import main

if __name__ == "__main__":
    main()
