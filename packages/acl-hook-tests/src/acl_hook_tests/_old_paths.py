"""Where the modules of release 0.1.0 are now."""

MOVES = {
    "child": "harness.child",
    "expectations": "harness.expectations",
    "forwarding": "harness.forwarding",
    "generated": "interposition.generated",
    "interposer": "interposition.interposer",
    "lab": "harness.launcher",
    "plan": "harness.plan",
    "preload": "interposition.preload",
    "records": "interposition.records",
    "symbols": "interposition.symbols",
    "toolchain": "interposition.toolchain",
    "user_hook": "harness.user_hook",
    "witness": "harness.hooks",
    "workload": "harness.workload",
}
