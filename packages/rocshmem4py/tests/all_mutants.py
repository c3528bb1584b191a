"""Every planted fault, where mutants.py takes a sample."""

import sys

from mutants import DEVICE_FAULTS, ROCSHMEM_FAULTS, SHM_FAULTS, main

if __name__ == "__main__":
    sys.exit(main([*SHM_FAULTS, *ROCSHMEM_FAULTS, *DEVICE_FAULTS]))
