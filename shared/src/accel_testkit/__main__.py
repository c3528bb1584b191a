from accel_testkit.command.tools import main

if __name__ == "__main__":
    raise SystemExit(main())
