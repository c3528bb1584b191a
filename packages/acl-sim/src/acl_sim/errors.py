"""The one error that the package raises."""


class SimulatorError(RuntimeError):
    """The simulator cannot be built or started. The message says why."""
