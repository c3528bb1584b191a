"""Chrome's trace format, written as a stream with one event a line."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from acl_hook_tests.interposition.records import (
    COUNTED,
    FAILED_ON_REQUEST,
    OVER_LIMIT,
    PINNED,
    Call,
    Log,
)
from acl_hook_tests.interposition.symbols import SYMBOLS, Symbol

FORMAT = 1
REFUSALS = {FAILED_ON_REQUEST: ',"refused_by":"--fail"', OVER_LIMIT: ',"refused_by":"--limit"'}


def pool_name(card: int) -> str:
    return "pinned" if card == PINNED else f"card {card}"


def write_trace(
    file: TextIO, logs: Sequence[Log], on_call: Callable[[Log, Call], None] = lambda log, call: None
) -> None:
    origin = min((log.start for log in logs), default=0)
    about = json.dumps({"format": FORMAT, "monotonic_origin_ns": origin})
    file.write(f'{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":[')
    separator = "\n"
    for log in logs:
        for event in _events(log, origin, on_call):
            file.write(separator + event)
            separator = ",\n"
    file.write("\n]}\n")


def _arguments_template(symbol: Symbol) -> str:
    # Addresses are text, since JavaScript's numbers would round them.
    return "".join(
        f'"{each.name}":' + ('"0x%x",' if each.type == "ptr" else "%d,")
        for each in symbol.parameters
    )


# Several times as fast as json.dumps, and they hold none of the program's text.
_TEMPLATES = {name: _arguments_template(symbol) for name, symbol in SYMBOLS.items()}


def _events(log: Log, origin: int, on_call: Callable[[Log, Call], None]) -> Iterator[str]:
    for call in log.calls():
        on_call(log, call)
        symbol = call.symbol
        if call.result is None:
            phase, outcome = '"B"', '"result":null'
        else:
            phase = f'"X","dur":{(call.end - call.start) / 1000:.3f}'
            refusal = REFUSALS.get(call.flags & (FAILED_ON_REQUEST | OVER_LIMIT), "")
            outcome = f'"result":{call.result}{refusal}'
        yield (
            f'{{"name":"{symbol.name}","cat":"{symbol.family}","ph":{phase},'
            f'"ts":{(call.start - origin) / 1000:.3f},"pid":{log.process},"tid":{call.thread},'
            f'"args":{{{_TEMPLATES[symbol.name] % call.values}{outcome}}}}}'
        )
        if call.flags & COUNTED:
            yield (
                f'{{"name":"{pool_name(call.card)} memory","ph":"C",'
                f'"ts":{(call.end - origin) / 1000:.3f},"pid":{log.process},'
                f'"args":{{"bytes":{call.in_use}}}}}'
            )
    yield _label("process_name", log.process, log.process, log.program)
    for thread, name in log.thread_names.items():
        yield _label("thread_name", log.process, thread, name)


def _label(kind: str, process: int, thread: int, name: str) -> str:
    event = {"name": kind, "ph": "M", "pid": process, "tid": thread, "args": {"name": name}}
    return json.dumps(event)
