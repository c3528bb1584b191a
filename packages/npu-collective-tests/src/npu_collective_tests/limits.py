"""Time limits that hold for a fleet, and that let HCCL name a dead link before ours strikes."""

from __future__ import annotations

from collections.abc import Mapping

# HCCL gives up on a link after this long, and takes 20 s more to say so.
CONNECT_SECONDS = 120
CASE_SECONDS = 300.0
# Setting up the links to one more peer has taken up to 2.1 s, in the vendor's own logs.
SECONDS_PER_RANK = 3
RANKS_OF_A_NODE = 16
# After a process is killed, HCCL needs this long to free its ports.
RETRY_SECONDS = 10.0


def extra_seconds(ranks: int, environment: Mapping[str, str]) -> int:
    chosen = environment.get("HCCL_CONNECT_TIMEOUT", "").strip()
    longer_wait = max(0, int(chosen) - CONNECT_SECONDS) if chosen.isdecimal() else 0
    return longer_wait + SECONDS_PER_RANK * max(0, ranks - RANKS_OF_A_NODE)
