"""Tensors as jobs keep them: in a private format, or as a part of a larger buffer."""

import pytest
import torch
import torch.distributed as dist

from accel_testkit import unsupported
from accel_testkit.private_formats import in_fractals
from npu_collective_tests.collectives import COLLECTIVES
from npu_collective_tests.values import UNWRITTEN, Values

pytestmark = pytest.mark.level("standard")
# The second is padded to whole fractals of 16 by 16.
SHAPES = pytest.mark.parametrize("shape", [(32, 48), (33, 17)], ids=["whole", "padded"])
MARGIN = 5


@SHAPES
@pytest.mark.parametrize("batched", [False, True], ids=["alone", "batched"])
def test_an_expert_in_a_private_format_moves(group, batched, shape):
    """As when experts are rebalanced. Ascend/pytorch 317ec7b52: a batch lost what it received."""
    group.need("send", torch.float16, ranks=2)
    sender, receiver = group.topology.ring()[:2]
    if not (
        group.topology.allows([sender, receiver]) and group.topology.are_linked(sender, receiver)
    ):
        unsupported("HCCL does not pair the first two cards")
    expected = Values(group.seed, 1, torch.float16).of(0, 0, shape[0] * shape[1]).view(shape)
    with group.private_formats():
        held = expected if group.rank == sender else torch.full_like(expected, UNWRITTEN)
        expert = in_fractals(held, group.device)
        sends = [(expert, receiver)] if group.rank == sender else []
        receives = [(expert, sender)] if group.rank == receiver else []
        if batched:
            group.exchange(sends, receives)
        elif sends:
            dist.send(expert, receiver)
        elif receives:
            dist.recv(expert, sender)
        if receives:
            group.expect(expert, expected, "the expert")


@SHAPES
@pytest.mark.parametrize(
    ("name", "private"),
    [
        ("all_reduce", "input"),
        ("broadcast", "input"),
        ("all_gather_into_tensor", "input"),
        ("all_to_all_single", "input"),
        ("all_to_all_single", "output"),
    ],
)
def test_a_collective_takes_a_private_format(group, name, private, shape):
    """These work on the stored form, which is alike on all ranks, or convert it."""
    prepared = group.prepare(name, shape[0] * shape[1], torch.float16)
    expected = prepared.expected.view(-1, shape[1])
    with group.private_formats():
        given, output = (each.view(-1, shape[1]) for each in (prepared.given, prepared.output))
        prepared.given = in_fractals(given, group.device) if private == "input" else given
        prepared.output = in_fractals(output, group.device) if private == "output" else output
        if COLLECTIVES[name].in_place:
            prepared.output = prepared.given
        prepared.expected = expected
        group.check(prepared)


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collective_stays_inside_its_views(group, name):
    """As with buckets of gradients and shards of parameters, which start at any address."""

    def with_margins(tensor):
        return torch.nn.functional.pad(tensor.cpu(), (MARGIN, MARGIN), value=UNWRITTEN)

    prepared = group.prepare(name, 1031)
    shares_buffer = prepared.output is prepared.given
    given = with_margins(prepared.given).to(group.device)
    output = given if shares_buffer else with_margins(prepared.output).to(group.device)
    prepared.given, prepared.output = given[MARGIN:-MARGIN], output[MARGIN:-MARGIN]
    group.check(prepared)
    if prepared.expected is not None:
        group.expect(output, with_margins(prepared.expected), f"the buffer around {name}")
