"""A dispatch and combine in DeepEP's manner."""

import numpy as np
import pytest

from rocshmem4py.harness.kernels import context_handles, launch, words_of
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

TOKENS, CHOICES, HIDDEN = 19, 3, 131
ROUTES = TOKENS * CHOICES
EXPERTS_ON_A_PE = 4
GROUPS = 4


@pytest.mark.parametrize("routing", ["spread", "one_busy_pe"])
def test_each_token_comes_back_from_its_experts(pe, routing):
    def tokens_of(rank):
        return pe.data(rank, TOKENS * HIDDEN, "int16").astype("int32").reshape(TOKENS, HIDDEN)

    def experts_of(rank):
        experts = pe.data(pe.size + rank, ROUTES, "uint16") % (EXPERTS_ON_A_PE * pe.size)
        return (experts if routing == "spread" else experts // pe.size * pe.size).astype("int32")

    def zeros(count, dtype="int32"):
        return pe.share(np.zeros(count, dtype))

    tokens, experts = tokens_of(pe.rank), experts_of(pe.rank)
    arrived, combined = zeros(pe.size * ROUTES * HIDDEN), zeros(tokens.size)
    dispatched = zeros(pe.size, "uint64")
    layer = words_of(
        *(ROUTES, CHOICES, HIDDEN, pe.share(tokens.ravel()), pe.share(experts)),
        *(arrived, pe.share([-1] * pe.size * ROUTES, "int32"), zeros(arrived.count)),
        *(zeros(ROUTES * HIDDEN), combined),
        *(dispatched, zeros(pe.size, "uint64"), context_handles(pe, GROUPS)),
    )
    launch("dispatch_and_combine", pe.share(layer, "uint64"), groups=GROUPS)
    pe.barrier()

    counts = dispatched.read()
    for sender, found in enumerate(arrived.read().reshape(pe.size, -1)):
        is_for_here = experts_of(sender) % pe.size == pe.rank
        wanted = tokens_of(sender).repeat(CHOICES, axis=0) * is_for_here[:, None]
        expect(counts[sender], is_for_here.sum() + 1, f"the count from PE {sender}")
        expect(
            found,
            wanted.ravel(),
            f"the dispatch from PE {sender}",
            lambda at: f"in token {at // HIDDEN // CHOICES}",
        )
    wanted = tokens * (experts + 1).reshape(TOKENS, CHOICES).sum(axis=1, keepdims=True)
    expect(combined.read(), wanted.ravel(), "the combine", lambda at: f"in token {at // HIDDEN}")
