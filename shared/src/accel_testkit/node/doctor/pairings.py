"""The CANN that each published torch_npu is for. It needs nothing installed."""

from __future__ import annotations

# From COMPATIBILITY.en.md of github.com/Ascend/pytorch and the READMEs of the wheels. A release
# that neither lists has the CANN of the vendor's branch that it was tagged on.
PAIRINGS = {
    "9.1.0": "2.14.0 2.13.0 2.12.0.post3 2.12.0.post2 2.12.0 2.11.0.post3 2.11.0.post2 2.11.0 "
    "2.10.0.post7 2.10.0.post6 2.10.0.post4 2.9.0.post9 2.9.0.post8 2.9.0.post6 "
    "2.7.1.post11 2.7.1.post10 2.7.1.post8",
    "9.0.0": "2.13.0 2.13.0rc1 2.10.0.post2 2.10.0 2.9.1 2.9.0.post4 2.9.0.post2 2.8.0.post5 "
    "2.8.0.post4 2.7.1.post6 2.7.1.post4",
    "8.5.0": "2.12.0rc1 2.11.0rc1 2.10.0rc2 2.10.0rc1 2.9.0.post1 2.9.0 2.8.0.post3 2.8.0.post2 "
    "2.7.1.post3 2.7.1.post2 2.6.0.post6 2.6.0.post5",
    "8.3.RC1": "2.8.0 2.7.1 2.6.0.post3 2.1.0.post17 2.9.0rc1 2.8.0rc1",
    "8.2.RC1": "2.6.0 2.5.1.post1 2.1.0.post13 2.7.1rc1",
    "8.1.RC1": "2.5.1 2.4.0.post4 2.3.1.post6 2.1.0.post12 2.6.0rc1",
    "8.0.0": "2.4.0.post2 2.3.1.post4 2.1.0.post10 2.5.1rc1",
    "8.0.RC3": "2.4.0 2.3.1.post2 2.1.0.post8",
    "8.0.RC2": "2.3.1 2.2.0.post2 2.1.0.post6 1.11.0.post14",
    "8.0.RC1": "2.2.0 2.1.0.post4 1.11.0.post11",
    "7.0.0": "2.1.0 2.0.1.post1 1.11.0.post8",
}


def canns_for(torch_npu: str) -> list[str]:
    """The newest first, and none for a release that is not known."""
    release = torch_npu.partition("+")[0]
    return [cann for cann, releases in PAIRINGS.items() if release in releases.split()]
