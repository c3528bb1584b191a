"""Where the suite's modules of release 0.1.0 are now."""

MOVES = {
    "suite.atomics": "harness.atomics",
    "suite.definition": "suite",
    "suite.loopback": "harness.loopback",
    "suite.pe": "harness.pe",
    "suite.routes": "harness.routes",
    "suite.teams": "harness.teams",
}
