"""Cases that run on several ranks at once, on one node or across nodes.

    class Group(Rank):                            # my_suite/group.py: what a case receives
        def set_up(self):
            torch.distributed.init_process_group("gloo")

    RANKS = Ranks(lambda run: Job("my_suite.group:Group", ranks_per_node=2), parameter="group")
    def pytest_configure(config):                 # cases/conftest.py
        RANKS.register(config)

    def test_ranks_differ(group):                 # cases/test_job.py: runs on every rank
        assert group.gather(torch.distributed.get_rank()) == list(range(group.size))

The ranks start at a configuration's first case, outside its time limit, and serve the later ones.
A case's other arguments are pickled to them. It may call `unsupported` or `fallback`, and keeps
facts with `Rank.record`. A case that takes the fixture `ranks` instead runs once, in the worker,
where `ranks.run(function, **arguments)` returns what the function returned on each rank.

A failure, crash or hang names its ranks and costs one case, after which they are started again.

When srun, mpiexec or torchrun starts the suite once on each node, `Run.nodes` counts the nodes, and
the ranks of a `Configuration` with `spans_nodes` form one job across them. Every node reports each
such case with the same verdict. The nodes find each other through the `--out` that they share.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from accel_testkit.ranks.job import Job, Launcher, Layout, Process, child_processes

# These bring pytest, which a suite's command does not need to describe its jobs.
_IMPORTED_ON_USE = {"CaseEnded": "outcomes", "Rank": "ranks.rank", "Ranks": "ranks.plugin"}

if TYPE_CHECKING:
    from accel_testkit.outcomes import CaseEnded
    from accel_testkit.ranks.plugin import Ranks
    from accel_testkit.ranks.rank import Rank
else:

    def __getattr__(name):
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"accel_testkit.{_IMPORTED_ON_USE[name]}"), name)


__all__ = ["CaseEnded", "Job", "Launcher", "Layout", "Process", "Rank", "Ranks", "child_processes"]
