"""Why a kernel did not run to its end."""


class KernelFault(Exception):
    """The kernel did something that is wrong on any card."""


class CannotInterpret(NotImplementedError):
    """The simulator's shortcoming, not the kernel's. The wording is documented: keep it."""

    def __init__(self, name: str) -> None:
        super().__init__(f"acl-sim cannot interpret `{name}`")
