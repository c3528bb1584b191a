"""rocshmem4py-tests. This file stays light, since every PE of a case imports it."""

import sys

# The variables that change what a job does.
RECORDED_PREFIXES = (
    "ROCSHMEM_",
    "ROCSHMEM4PY_TRANSPORT",
    "ROCSHMEM4PY_MPIEXEC",
    "GPU_MAX_HW_QUEUES",
)


def main() -> int:
    try:
        import accel_testkit
    except ModuleNotFoundError as error:
        if error.name != "accel_testkit":
            raise
        print(
            "rocshmem4py-tests: needs accel-testkit. From the repository, run: "
            "pip install ./shared './packages/rocshmem4py[suite]'",
            file=sys.stderr,
        )
        return 3
    from rocshmem4py.suite import SUITE

    return accel_testkit.run_suite(SUITE)
