"""Kernels with one fault each, for `--op tests/faults.py:NAME`."""

import math

import torch

from sparse_mla_specs.kernels.tiled import Partial, TiledKernel
from sparse_mla_specs.reference.threads import single_threaded
from sparse_mla_specs.scheduling.schedule import Schedule

FAULTS = {}


def fault(kernel):
    def operator(q, **keywords):
        with single_threaded():
            try:
                return kernel.launch(q, **keywords)
            except (IndexError, RuntimeError):
                # Only a wrong answer may give a fault away: it is the comparison that is on trial.
                return TiledKernel.launch(q, **keywords)

    FAULTS[kernel.__name__] = operator
    return operator


@fault
class WindowOneKeyShort(TiledKernel):
    def window(self):
        left, right = super().window()
        return left - (left > 0), right


@fault
class WindowSeesTheNextToken(TiledKernel):
    def window(self):
        left, right = super().window()
        return left, right + (right >= 0)


@fault
class SinkDropped(TiledKernel):
    def start(self, heads, with_sink):
        return super().start(heads, with_sink=False)


@fault
class ResidualIgnored(TiledKernel):
    def residual(self, sequence):
        return 0


@fault
class PageTableIgnored(TiledKernel):
    def page_ids(self, pool, sequence, pages):
        return pages


@fault
class PageStrideIgnored(TiledKernel):
    def load(self, pool, sequence, positions):
        dense = torch.empty(pool.kv.shape, device="meta").stride()
        kv = pool.kv.as_strided(pool.kv.shape, dense)
        return super().load(pool._replace(kv=kv), sequence, positions)


@fault
class TopkLengthIgnored(TiledKernel):
    def list_entries(self, pool, query, most):
        return super().list_entries(pool._replace(topk_length=None), query, most)


@fault
class LastKeyOfAFullListDropped(TiledKernel):
    def list_entries(self, pool, query, most):
        return super().list_entries(pool, query, min(most, 639))


@fault
class CmpLengthFromOriLength(TiledKernel):
    def key_length(self, pool, sequence):
        if pool.name == "cmp" and pool.seqused is None and pool.cu_seqlens is None:
            return super().key_length(self.pools[0], sequence) // self.call.cmp_ratio
        return super().key_length(pool, sequence)


@fault
class RowWithoutOriKeysSkipped(TiledKernel):
    def is_empty(self, query):
        return super().is_empty(query) or not self.positions(self.pools[0], query)


@fault
class SequenceWithoutOriKeysSkipped(TiledKernel):
    def is_empty(self, query):
        return super().is_empty(query) or not self.key_length(self.pools[0], query.sequence)


@fault
class PackedKeysIgnoreSeqused(TiledKernel):
    def key_length(self, pool, sequence):
        if pool.cu_seqlens is not None:
            pool = pool._replace(seqused=None)
        return super().key_length(pool, sequence)


@fault
class EmptyRowKeepsTheSink(TiledKernel):
    def write_empty(self, query):
        super().write_empty(query)
        self.lse[self.place(query)] = self.call.sinks


@fault
class EarlierTilesNotRescaled(TiledKernel):
    def step(self, before, q, keys):
        after = super().step(before._replace(weighted=before.weighted * 0), q, keys)
        return Partial(after.maximum, after.total, after.weighted + before.weighted)


@fault
class ScoresRoundedTo16Bits(TiledKernel):
    def scores(self, q, keys):
        return super().scores(q, keys).to(self.call.q.dtype).float()


@fault
class WeightsRoundedTo8Bits(TiledKernel):
    def narrow(self, weights):
        return weights.to(torch.float8_e4m3fn).float()


@fault
class LastCoreIdle(TiledKernel):
    def run(self, schedule):
        return super().run(Schedule(schedule.cores[:-1], schedule.merges))


@fault
class OneNanRow(TiledKernel):
    def run(self, schedule):
        out, lse = super().run(schedule)
        out.view(-1, 512)[-1] = math.nan
        return out, lse


@fault
class OneWildElement(TiledKernel):
    def run(self, schedule):
        out, lse = super().run(schedule)
        out.view(-1)[-7] += 0.25
        return out, lse


@fault
class OutputTwoPercentHigh(TiledKernel):
    def write(self, query, heads, result):
        super().write(query, heads, result._replace(weighted=result.weighted * 1.02))


@fault
class PaddingNotCleared(TiledKernel):
    def write_empty(self, query):
        if query.number < self.query_length(query.sequence):
            super().write_empty(query)


@fault
class PageStrideRounded(TiledKernel):
    def load(self, pool, sequence, positions):
        if self.call.paged:
            stride, *others = pool.kv.stride()
            strides = (stride - stride % pool.kv.shape[1], *others)
            pool = pool._replace(kv=pool.kv.as_strided(pool.kv.shape, strides))
        return super().load(pool, sequence, positions)


@fault
class PageOffsetByBitMask(TiledKernel):
    def load(self, pool, sequence, positions):
        if self.call.paged:
            size = pool.kv.shape[1]
            positions = [at - at % size + (at & (size - 1)) for at in positions]
        return super().load(pool, sequence, positions)


@fault
class RoundingFollowsTheBatch(TiledKernel):
    def tiles(self, query):
        tiles = super().tiles(query)
        return tiles if self.call.batch == 1 else tiles[::-1]


@fault
class ElementOffsetsIn32Bits(TiledKernel):
    def page_ids(self, pool, sequence, pages):
        return super().page_ids(pool, sequence, pages) % (2**31 // pool.kv.stride(0))


@fault
class IndicesIn16Bits(TiledKernel):
    def list_entries(self, pool, query, most):
        return [entry % 2**16 for entry in super().list_entries(pool, query, most)]


@fault
class WideBlockTableCutShort(TiledKernel):
    def page_ids(self, pool, sequence, pages):
        return super().page_ids(pool, sequence, pages.clamp(max=61951))


@fault
class OddHeadLostBetweenPairedCores(TiledKernel):
    def run_core(self, core, heads):
        if self.call.heads > 64:
            heads = slice(heads.start, heads.start + self.call.heads // 2)
        super().run_core(core, heads)


@fault
class MergeTakesEightParts(TiledKernel):
    def join(self, parts):
        return super().join(parts[:8])


@fault
class UngatheredRowsRead(TiledKernel):
    """Counts a list's keys from the lengths, and finds the missing ones in its workspace."""

    gathered = torch.zeros(8192, 512)

    def positions(self, pool, query):
        found = super().positions(pool, query)
        if pool.indices is None or pool.topk_length is not None:
            return found
        counted = min(pool.indices.shape[-1], len(self.visible(pool, query)))
        return found + [-1] * (counted - len(found))

    def load(self, pool, sequence, positions):
        if pool.indices is None:
            return super().load(pool, sequence, positions)
        if real := [position for position in positions if position >= 0]:
            self.gathered[: len(real)] = super().load(pool, sequence, real)
        return self.gathered[: len(positions)].clone()


@fault
class SinksClampedToFloat16(TiledKernel):
    def start(self, heads, with_sink):
        first = super().start(heads, with_sink)
        return first._replace(maximum=first.maximum.clamp(max=65504))


@fault
class KeysPassThroughFloat16(TiledKernel):
    def load(self, pool, sequence, positions):
        return super().load(pool, sequence, positions).half().float()


# The test that must catch a fault, where that is not just any of the quick level.
STANDARD_TESTS = {
    "SequenceWithoutOriKeysSkipped": "only_cmp_keys",
    "PackedKeysIgnoreSeqused": "test_padding",
    "UngatheredRowsRead": "fills_the_workspace",
    "SinksClampedToFloat16": "test_extreme",
    "KeysPassThroughFloat16": "test_extreme",
    "ElementOffsetsIn32Bits": "test_large_offsets",
    "IndicesIn16Bits": "test_large_offsets",
    "WideBlockTableCutShort": "test_pages",
    "OddHeadLostBetweenPairedCores": "test_heads",
    "MergeTakesEightParts": "test_split_rows",
}
