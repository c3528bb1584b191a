"""Every fault of the simulated HCCL, where mutants.py takes a sample."""

import sys

from mutants import main

from acl_sim.faults import all_faults

if __name__ == "__main__":
    sys.exit(main([name for name in all_faults() if name.startswith("hccl-")]))
