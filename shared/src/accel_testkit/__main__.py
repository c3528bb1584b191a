from accel_testkit.command.tools import (
    COMPONENTS,
    build_parser,
    main,
    run_compare,
    run_doctor,
    run_merge,
)

__all__ = ["COMPONENTS", "build_parser", "main", "run_compare", "run_doctor", "run_merge"]

if __name__ == "__main__":
    raise SystemExit(main())
