"""Every fault of planted/sitecustomize.py, where mutants.py takes a sample."""

import sys

from mutants import main

if __name__ == "__main__":
    sys.exit(main())
