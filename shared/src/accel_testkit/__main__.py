"""The entry to `accel-testkit`. `check` and `defects` do not wait for the others' imports."""

import argparse
import sys

from accel_testkit.errors import status_of_tool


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
    arguments = parser.parse_args(sys.argv[2:])
    return status_of_tool(lambda: arguments.run(arguments))


if __name__ == "__main__":
    raise SystemExit(main())
