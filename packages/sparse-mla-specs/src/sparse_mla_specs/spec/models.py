"""The sizes of the models that are served."""

from typing import NamedTuple


class Model(NamedTuple):
    hidden: int
    heads: int
    topk: int


MODELS = {
    "V4-Flash": Model(hidden=4096, heads=64, topk=512),
    "V4-Pro": Model(hidden=7168, heads=128, topk=1024),
}
