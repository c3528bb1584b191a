"""What this machine has: devices, launchers, processes and the installed stack."""
