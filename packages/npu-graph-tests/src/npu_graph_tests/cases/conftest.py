import gc

import pytest
import torch

from accel_testkit import retire_worker
from npu_graph_tests.card import Card
from npu_graph_tests.features import PROBES

_cards = {}


@pytest.fixture
def card(device):
    if device not in _cards:
        _cards[device] = Card(device, PROBES)
        gc.freeze()  # so that collecting, as some releases do at each capture, skips all of torch
    yield _cards[device]
    gc.collect()  # a graph must not be destroyed in the middle of a later case's capture
    if not _cards[device].is_healthy():
        retire_worker()


@pytest.fixture(autouse=True)
def _needs_its_dtype(request):
    parameters = request.node.callspec.params
    if parameters.get("dtype") in ("bfloat16", torch.bfloat16):
        request.getfixturevalue("card").need("bfloat16")


@pytest.fixture(
    params=[
        "float32",
        pytest.param("float16", marks=pytest.mark.level("standard")),
        pytest.param("bfloat16", marks=pytest.mark.level("standard")),
    ]
)
def dtype(request):
    return getattr(torch, request.param)
