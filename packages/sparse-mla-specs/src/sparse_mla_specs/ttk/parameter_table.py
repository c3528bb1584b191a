"""Turns a row of a parameter table (B, S1, S2, N1 and so on) into tensors and attributes.

The columns and their defaults are those of the vendor's converter for this operator, except for
the scale and the ranges: the converter's make the softmax nearly one-hot, which hides wrong reads.
"""

from __future__ import annotations

import difflib
import math
import re
import unicodedata
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import torch

from sparse_mla_specs.generation.case import TensorSpec
from sparse_mla_specs.spec.signature import (
    ATTRIBUTES,
    CAUSAL,
    HEAD_DIM,
    LENGTH_TENSORS,
    MODES,
    NO_MASK,
    PAGED,
    WINDOW,
)
from sparse_mla_specs.ttk.attributes import parse_dtype, parse_mode, parse_switch
from sparse_mla_specs.ttk.csv_table import BadCell, Row, blaming
from sparse_mla_specs.ttk.literals import parse_literal

REQUIRED = ("b", "s1", "n1")
MAX_BATCH = 2**16
# The converter leaves this many unused rows between pages.
PAGE_GAP = 10


def _number(text: str) -> float:
    if re.fullmatch(r"-?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d+)?", text):
        text = re.sub(r"[, '\u2019]", "", text)
    elif re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", text):
        text = text.replace(",", ".")
    value = int(text) if text.isdecimal() else parse_literal(text)
    if type(value) not in (int, float) or not abs(value) < 2**63:
        raise ValueError(f"must be a number, got {text[:60]!r}")
    return float(value)


def _integer(text: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"{text!r} may mean thousands or a fraction; write it without the point")
    value = _number(text)
    if not value.is_integer():
        raise ValueError(f"must be a whole number, got {text[:60]!r}")
    return int(value)


def _size(text: str) -> int:
    size = _integer(text)
    if not 0 <= size < 2**31:
        raise ValueError(f"must be in [0, 2^31), got {size}")
    return size


def _scale(text: str) -> float:
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise ValueError(f"{text!r} may mean thousands or a fraction; write it with a point")
    return _number(text)


def _sizes(text: str) -> list[int]:
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", text):
        raise ValueError(f"{text!r} may be one number or several; put a list in brackets")
    value = parse_literal(text)
    return [_size(str(item)) for item in (value if isinstance(value, tuple | list) else [value])]


def _range(text: str) -> tuple[float, ...]:
    value = parse_literal(text)
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"must be [low, high], got {text[:60]!r}")
    return tuple(value)


def _layout(text: str) -> str:
    return PAGED if text.upper() == "PA_ND" else text.upper()


_SIZES = "b s1 s2 t1 t2 t3 n1 n2 d k k1 block_size1 block_size2 block_num1 block_num2 cmp_ratio"
_INTEGERS = "ori_mask_mode cmp_mask_mode ori_win_left ori_win_right topk_value_mode seed"
_WORDS = (
    "ori_kv_topk_mode cmp_kv_topk_mode ori_sparse_indices_mode cmp_sparse_indices_mode actlen_mode"
)
_RANGES = ("q_datarange", "ori_kv_datarange", "cmp_kv_datarange")
_COLUMNS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(_SIZES.split(), _size),
    **dict.fromkeys(_INTEGERS.split(), _integer),
    **dict.fromkeys(_WORDS.split(), str),
    **dict.fromkeys(LENGTH_TENSORS, _sizes),
    **dict.fromkeys(("q_type", "ori_kv_type", "cmp_kv_type"), parse_dtype),
    **dict.fromkeys(_RANGES, _range),
    **dict.fromkeys(("use_sinks", "return_softmax_lse", "random_seq", "s1eqs2"), parse_switch),
    **dict.fromkeys(("layout_q", "layout_kv"), _layout),
    "softmax_scale": _scale,
    "template_run_mode": parse_mode,
}
_ALIASES = {
    "template_mode": "template_run_mode",
    "template": "template_run_mode",
    "mode": "template_run_mode",
    "dtype": "q_type",
    "q_dtype": "q_type",
    "qk_equal_len": "s1eqs2",
    "seqused_kv": "seqused_ori_kv",
    **{f"{name}_values": name for name in LENGTH_TENSORS},
}


def expand_parameters(row: Row) -> tuple[dict[str, TensorSpec], dict[str, Any]]:
    """Return the tensors and the attributes that a TTK row would state for these parameters."""
    expansion = _Expansion(_parameters(row))
    return expansion.tensors, expansion.attributes


def read_sizes(row: Row, **defaults: int) -> dict[str, int]:
    """Read the table of an operator that needs only B, S1, S2 and the sizes with these defaults."""
    sizes = dict(defaults)
    for column in row.header:
        text = unicodedata.normalize("NFKC", row[column]).strip("'\" ")
        if text.lower() in ("", "none", "null", "nan"):
            continue
        if column in ("b", "s1", "s2", *defaults):
            with blaming(column):
                sizes[column] = _size(text)
        elif _ALIASES.get(column, column) in _COLUMNS:
            raise BadCell(
                column, f"does not apply to this operator, which has {', '.join(defaults)}"
            )
        elif near := difflib.get_close_matches(column[:80], defaults, 1, cutoff=0.9):
            raise BadCell(column, f"is not a parameter; did you mean {near[0]!r}?")
    for column in ("b", "s1", "s2", *defaults):
        if not sizes.get(column):
            raise BadCell(column, "must be given, and at least 1")
    if sizes["b"] > MAX_BATCH:
        raise BadCell("b", f"must be at most {MAX_BATCH}")
    return sizes


def _parameters(row: Row) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for column in row.header:
        name = _ALIASES.get(column, column)
        text = unicodedata.normalize("NFKC", row[column]).replace("\u2212", "-").strip("'\" ")
        if text.lower() in ("", "none", "null", "nan"):
            continue
        if name not in _COLUMNS:
            if near := difflib.get_close_matches(name[:80], _COLUMNS, 1, cutoff=0.9):
                raise BadCell(column, f"is not a parameter; did you mean {near[0]!r}?")
            continue
        with blaming(column):
            value = _COLUMNS[name](text)
        if given.setdefault(name, value) != value:
            raise BadCell(column, f"contradicts another column for {name}")
    for column in (*REQUIRED, "s2"):
        if column not in given:
            raise BadCell(column, "is required")
    for column in (*REQUIRED, "s2", "block_size1", "block_size2"):
        if given.get(column) == 0:
            raise BadCell(column, "must be at least 1")
    for column, only in (("n2", 1), ("d", HEAD_DIM)):
        if given.get(column, only) != only:
            raise BadCell(column, f"must be {only}, got {given[column]}")
    if given["b"] > MAX_BATCH:
        raise BadCell("b", f"must be at most {MAX_BATCH}")
    return given


class _Expansion:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self.batch = given, given["b"]
        self.tensors: dict[str, TensorSpec] = {}
        implied = "CSA" if given.get("k") else "HCA" if "cmp_ratio" in given else "SWA"
        mode = given.get("template_run_mode", implied)
        ori_list, has_cmp, cmp_list = MODES[mode]
        ratio = given.get("cmp_ratio", 1) if has_cmp else 1
        if not ratio:
            raise BadCell("cmp_ratio", f"must be at least 1 in {mode}")
        self.attributes = self._attributes(has_cmp, ratio)

        queries, query_room = self._lengths("q", [given["s1"]] * self.batch)
        keys, key_room = self._lengths("ori_kv", [given["s2"]] * self.batch)
        self._check_stated_lengths(queries, keys)
        dtype = given.get("q_type", torch.bfloat16)
        self._unpaged("q", "t1", queries, query_room, given["n1"], dtype)
        dtype = given.get("ori_kv_type", dtype)
        self._pool("ori", keys, key_room, dtype)
        if has_cmp:
            room = [length // ratio for length in key_room]
            lengths, room = self._lengths("cmp_kv", room, [length // ratio for length in keys])
            self._pool("cmp", lengths, room, given.get("cmp_kv_type", dtype))
        if self.attributes["cmp_mask_mode"] != NO_MASK and ratio != 1:
            residuals = self._per_sequence("cmp_residual_kv", [length % ratio for length in keys])
            self._vector("cmp_residual_kv", residuals)
        self._list("ori", "k1", ori_list)
        self._list("cmp", "k", cmp_list)
        if given.get("use_sinks", True):
            self.tensors["sinks"] = TensorSpec((given["n1"],), torch.float32)

    def _attributes(self, has_cmp: bool, ratio: int) -> dict[str, Any]:
        attributes = {
            "ori_mask_mode": WINDOW,
            "cmp_mask_mode": CAUSAL if ratio != 1 else NO_MASK,
            "layout_q": "BSND",
            "layout_kv": self.given.get("layout_q", "BSND"),
            "softmax_scale": HEAD_DIM**-0.5,
        }
        passed_on = {*ATTRIBUTES, *_RANGES, *_WORDS.split(), "seed"}
        attributes |= {name: value for name, value in self.given.items() if name in passed_on}
        attributes |= {"cmp_ratio": ratio, "sinks_datarange": (-1, 1)}
        if not has_cmp:
            attributes["cmp_mask_mode"] = NO_MASK
        return attributes

    def _check_stated_lengths(self, queries: list[int], keys: list[int]) -> None:
        if self.given.get("s1eqs2") and queries != keys:
            raise BadCell("s1eqs2", "is set, but the lengths of q and ori_kv differ; give both")
        if self.given.keys().isdisjoint(LENGTH_TENSORS):
            rule = "asks for random lengths; give them in seqused_q and seqused_ori_kv"
            if self.given.get("random_seq"):
                raise BadCell("random_seq", rule)
            if self.given.get("actlen_mode", "full").lower() == "random":
                raise BadCell("actlen_mode", rule)

    def _per_sequence(self, column: str, default: list[int]) -> list[int]:
        values: list[int] = self.given.get(column, default)
        if len(values) not in (1, self.batch):
            raise BadCell(column, f"must have 1 or B = {self.batch} values, got {len(values)}")
        return values * self.batch if len(values) == 1 else values

    def _lengths(
        self, operand: str, room: list[int], natural: list[int] | None = None
    ) -> tuple[list[int], list[int]]:
        """Return the rows that each sequence uses, and those that it has room for."""
        column = f"cu_seqlens_{operand}"
        if offsets := self.given.get(column):
            room, natural = [end - start for start, end in pairwise(offsets)], None
            if len(room) != self.batch or offsets[0] != 0 or min(room) < 0:
                raise BadCell(column, f"must be B + 1 = {self.batch + 1} offsets that rise from 0")
        column = f"seqused_{operand}"
        used = self._per_sequence(column, natural or room)
        if any(length > limit for length, limit in zip(used, room, strict=True)):
            raise BadCell(column, f"is longer than the sequences have room for: {room[:8]}")
        return used, room

    def _vector(self, name: str, values: list[int]) -> None:
        self.tensors[name] = TensorSpec((len(values),), torch.int32)
        self.attributes[f"{name}_values"] = values

    def _unpaged(
        self,
        name: str,
        total: str,
        used: list[int],
        room: list[int],
        heads: int,
        dtype: torch.dtype,
    ) -> None:
        if not any(room):
            room = [*room[:-1], 1]  # No axis may be empty.
        if self.attributes["layout_q" if name == "q" else "layout_kv"] == "TND":
            if self.given.get(total, sum(room)) != sum(room):
                raise BadCell(total, f"must be {sum(room)}, or give cu_seqlens_{name}")
            self._vector(f"cu_seqlens_{name}", [0, *accumulate(room)])
            self.tensors[name] = TensorSpec((sum(room), heads, HEAD_DIM), dtype)
        else:
            longest = self.given["s1"] if name == "q" else max(room)
            self.tensors[name] = TensorSpec((self.batch, longest, heads, HEAD_DIM), dtype)
        self._vector(f"seqused_{name}", used)

    def _pool(self, pool: str, used: list[int], room: list[int], dtype: torch.dtype) -> None:
        name = f"{pool}_kv"
        number, total = (1, "t2") if pool == "ori" else (2, "t3")
        if self.attributes["layout_kv"] != PAGED:
            self._unpaged(name, total, used, room, 1, dtype)
            return
        size = self.given.get(f"block_size{number}", self.given.get("block_size1", 128))
        needed = sum(math.ceil(length / size) for length in used)
        pages = self.given.get(f"block_num{number}", needed)
        if pages < needed:
            raise BadCell(f"block_num{number}", f"is {pages}, but the lengths need {needed} pages")
        strides = ((size + PAGE_GAP) * HEAD_DIM, HEAD_DIM, HEAD_DIM, 1)
        shape = (max(pages, 1), size, 1, HEAD_DIM)
        self.tensors[name] = TensorSpec(shape, dtype, strides, storage_size=shape[0] * strides[0])
        width = max(math.ceil(max(room) / size), 1)
        self.tensors[f"{pool}_block_table"] = TensorSpec((self.batch, width), torch.int32)
        self._vector(f"seqused_{name}", used)

    def _list(self, pool: str, column: str, present: bool) -> None:
        length = f"{pool}_topk_length"
        if not present:
            if length in self.given:
                raise BadCell(length, f"needs a mode with {pool}_sparse_indices")
            return
        if not self.given.get(column):
            raise BadCell(column, f"is required in a mode with {pool}_sparse_indices")
        tokens = self.tensors["q"].shape[:-2]
        shape = (*tokens, 1, self.given[column])
        self.tensors[f"{pool}_sparse_indices"] = TensorSpec(shape, torch.int32)
        if length in self.given:
            self.attributes[f"{length}_values"] = self.given[length]
        if length in self.given or self.attributes[f"{pool}_mask_mode"] == NO_MASK:
            self.tensors[length] = TensorSpec((*tokens, 1), torch.int32)
            self.attributes.setdefault(f"{pool}_kv_topk_mode", "fullK")
