"""Where the modules of release 0.1.0 are now."""

MOVES = {
    "arguments": "command.arguments",
    "cards": "execution.cards",
    "cli": "command.suite_command",
    "devices": "node.devices",
    "display": "reports.terminal",
    "doctor": "node.doctor",
    "doctor.findings": "node.doctor.findings",
    "doctor.inventory": "node.doctor.inventory",
    "fixtures": "workers.fixtures",
    "known": "reports.known",
    "launchers": "node.launchers",
    "probe": "workers.probe",
    "processes": "node.processes",
    "recorder": "command.recorder",
    "repro": "command.repro",
    "runner": "execution.runner",
    "selection": "execution.selection",
    "share": "command.placement",
    "supervisor": "execution.supervisor",
    "worker": "workers.service",
}
