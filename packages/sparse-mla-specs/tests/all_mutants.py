"""Runs the suite against every planted fault. `nox -s mla-faults` runs this."""

import sys

from mutants import faults, main, operator_faults

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [*faults.FAULTS, *operator_faults.FAULTS]))
