"""`python -m quickwood` is the command line."""

from quickwood.cli import main

if __name__ == "__main__":
    main()
