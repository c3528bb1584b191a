"""Kernels with one fault each, for `--operator NAME --op tests/operator_faults.py:FAULT`."""

from typing import NamedTuple

import torch

from sparse_mla_specs import load_operator
from sparse_mla_specs.operators.attention.kernel import Fp8Kernel
from sparse_mla_specs.operators.compressor.kernel import CompressorKernel
from sparse_mla_specs.operators.indexer.kernel import IndexerKernel

INDEXER, COMPRESSOR, FP8 = "quant_lightning_indexer", "compressor", "mixed_quant_sparse_flash_mla"


class Fault(NamedTuple):
    operator: str
    chip: str
    case: str
    """One that must catch it."""
    function: object


FAULTS = {}


def fault(operator, case, chip="950"):
    def plant(kernel):
        function = load_operator(FP8).cpu_kernel(chip, kernel) if operator == FP8 else kernel.launch
        FAULTS[kernel.__name__] = Fault(operator, chip, case, function)
        return function

    return plant


@fault(INDEXER, "scale-offsets-past-2^31", "a3")
class ScaleOffsetsIn32Bits(IndexerKernel):
    """vllm-ascend issue 16870. The wrapped offset lands in other memory."""

    def scale_offsets(self, pages):
        return super().scale_offsets(pages) % 2**31


@fault(INDEXER, "strided-pages")
class ScaleStrideIgnored(IndexerKernel):
    def scale_offsets(self, pages):
        return pages * self.call.key.shape[1]


@fault(INDEXER, "ragged")
class ReluDropped(IndexerKernel):
    def activate(self, products):
        return products


@fault(INDEXER, "ragged", "a3")
class LastHeadDropped(IndexerKernel):
    def head_weights(self, token):
        return super().head_weights(token).index_fill(0, torch.tensor(63), 0)


@fault(INDEXER, "ragged")
class LaterTokensSeen(IndexerKernel):
    def visible(self, sequence, later_queries):
        return super().visible(sequence, 0)


@fault(INDEXER, "ragged", "a3")
class OnlyTheFirstTileRanked(IndexerKernel):
    def select(self, sequence, token, visible):
        return super().select(sequence, token, min(visible, 2048))


@fault(INDEXER, "negative-scores")
class ScoresClampedAtZero(IndexerKernel):
    def scores(self, sequence, token, positions):
        return super().scores(sequence, token, positions).relu()


@fault(INDEXER, "ragged")
class BestKeyListedTwice(IndexerKernel):
    def select(self, sequence, token, visible):
        best = super().select(sequence, token, visible)
        return torch.cat([best[:1], best[:-1]])


@fault(INDEXER, "largest-key-scales", "a3")
class ScoresInFloat16(IndexerKernel):
    def scores(self, sequence, token, positions):
        return super().scores(sequence, token, positions).half().float()


@fault(COMPRESSOR, "chunks")
class PositionTermFromTheChunk(CompressorKernel):
    def position_term(self, chunk, position):
        return super().position_term(chunk, position - chunk.positions.start)


@fault(COMPRESSOR, "chunks")
class OverlapDropped(CompressorKernel):
    def window(self, end):
        return range(end - self.call.cmp_ratio, end)


@fault(COMPRESSOR, "C4Li-single-steps")
class StateKeptIn16Bits(CompressorKernel):
    def store(self, sequence, position, state):
        super().store(sequence, position, state.bfloat16().float())


@fault(COMPRESSOR, "C4Li-prefill")
class PageZeroWritten(CompressorKernel):
    def store(self, sequence, position, state):
        self.call.state_cache[self.place(sequence, position)] = state


@fault(COMPRESSOR, "chunks")
class RopeIn16Bits(CompressorKernel):
    """As before vllm-ascend pull 9739."""

    def rotate(self, key, row):
        return super().rotate(key.to(self.call.x.dtype).float(), row)


@fault(COMPRESSOR, "V4-Pro-C4Li-decode")
class HiddenSizeCutToWholeTiles(CompressorKernel):
    def project(self, x, weights):
        used = x.shape[1] // 2048 * 2048 or x.shape[1]
        return super().project(x[:, :used], weights[:, :used])


@fault(COMPRESSOR, "values-below-epsilon")
class EpsilonDropped(CompressorKernel):
    def normalise(self, key):
        return key * key.square().mean().rsqrt() * self.call.norm_weight


@fault(COMPRESSOR, "largest-ape")
class GatesNotShifted(CompressorKernel):
    def weigh(self, gates):
        return gates.exp() / gates.exp().sum(0)


@fault(FP8, "mode-1-ragged")
class FirstScaleForAllGroups(Fp8Kernel):
    def scales(self, codes):
        return super().scales(codes)[:, :1].expand(-1, 7)


@fault(FP8, "mode-2-ragged")
class ScalesReadFromTheRow(Fp8Kernel):
    def row_offsets(self, cache, slots):
        rows, _ = super().row_offsets(cache, slots)
        return rows, rows + 576


@fault(FP8, "mode-2-largest-scales")
class ScalesPassThroughFloat16(Fp8Kernel):
    def scales(self, codes):
        return super().scales(codes).half().float()


@fault(FP8, "mode-1-offsets-past-2^32")
class ByteOffsetsIn32Bits(Fp8Kernel):
    def page_offsets(self, cache, pages):
        return super().page_offsets(cache, pages) % 2**32
