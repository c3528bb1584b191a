"""Running the user's command as if no tracer stood in between."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping, Sequence

FORWARDED = {
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
# Python ignores these, and the command would inherit that.
RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


def run_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, as a shell reports it.

    Signals stay blocked afterwards: a scheduler's second SIGTERM must not cost the trace.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no status is kept
    watched = {signal.SIGCHLD, *FORWARDED}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    words = list(command)
    child = os.posix_spawnp(words[0], words, environment, setsigmask=mask, setsigdef=RESTORED)
    while True:
        received = signal.sigwaitinfo(watched)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        # A terminal's Ctrl-C has no sender, and has reached the command already.
        if received.si_signo != signal.SIGCHLD and received.si_pid:
            os.kill(child, received.si_signo)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Lets a new Ctrl-C through. One that was meant for the command is dropped."""
    signal.sigtimedwait({signal.SIGINT}, 0)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
