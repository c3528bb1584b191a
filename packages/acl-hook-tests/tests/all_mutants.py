"""The faults of mutants.py, with the slow ones."""

import sys

from mutants import main

if __name__ == "__main__":
    sys.exit(main())
