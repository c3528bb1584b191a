"""The entry to `accel-testkit`. `check` is answered without importing the other commands."""

import argparse
import signal
import sys

from accel_testkit.errors import CommandError
from accel_testkit.text import printable


def main() -> int:
    if sys.argv[1:2] != ["check"]:
        from accel_testkit.command import tools

        return tools.main()
    from accel_testkit.node.health.command import SUMMARY, add_check_options, run_check

    parser = argparse.ArgumentParser("accel-testkit check", description=SUMMARY)
    add_check_options(parser)
    try:
        return run_check(parser.parse_args(sys.argv[2:]))
    except CommandError as error:
        print(f"accel-testkit: {printable(str(error))}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    raise SystemExit(main())
