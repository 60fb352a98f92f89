"""`python -m scbridge`."""

from scbridge.cli import main

if __name__ == "__main__":
    main()
