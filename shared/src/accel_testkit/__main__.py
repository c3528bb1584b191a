"""The entry to `accel-testkit`. `check` and `defects` do not wait for the others' imports."""

import argparse
import signal
import sys

from accel_testkit.errors import CommandError
from accel_testkit.text import printable


def main() -> int:
    name = "".join(sys.argv[1:2])
    if name == "check":
        from accel_testkit.node.health.command import SUMMARY
        from accel_testkit.node.health.command import add_check_options as add_options
    elif name == "defects":
        from accel_testkit.command.defects import SUMMARY
        from accel_testkit.command.defects import add_defects_options as add_options
    else:
        from accel_testkit.command import tools

        return tools.main()
    parser = argparse.ArgumentParser(f"accel-testkit {name}", description=SUMMARY)
    add_options(parser)
    try:
        arguments = parser.parse_args(sys.argv[2:])
        return int(arguments.run(arguments))
    except CommandError as error:
        print(f"accel-testkit: {printable(str(error))}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    raise SystemExit(main())
