"""C source for the rows of the symbol table."""

from __future__ import annotations

from collections.abc import Collection

from acl_hook_tests.interposition.symbols import C_TYPES, NUMBERS, SYMBOLS, Parameter, Symbol

PARTS = ("calls.c", "ledger.c", "log.c", "resolve.c")
TABLE = """
Symbol symbols[] = {{{rows}}};
const size_t symbol_count = sizeof symbols / sizeof *symbols;
"""
WRAPPER = """
EXPORT int {name}({declarations}) {{
    Call call;
    const uint64_t arguments[] = {{{values}}};
    __typeof__({name}) *next = call_begin(&call, {number}, arguments, {count});
    if (next) call.result = next({names});
    {outputs}
    return call_end(&call);
}}
"""
OUTPUT = "call.record->arguments[{place}] = !call.result && a{place} ? (uint64_t)*a{place} : 0;"


def interposer_source(covered: Collection[str]) -> str:
    rows = ", ".join(f'{{"{each.name}", {each.effect.name}, 0, 0}}' for each in SYMBOLS.values())
    includes = "".join(f'#include "{part}"\n' for part in PARTS)
    wrappers = "".join(_wrapper(each) for each in SYMBOLS.values() if each.name in covered)
    return includes + TABLE.format(rows=rows) + wrappers


def c_type(parameter: Parameter) -> str:
    name = C_TYPES[parameter.type]
    return f"{name}*" if parameter.is_output else name


def _wrapper(symbol: Symbol) -> str:
    places = dict(enumerate(symbol.parameters))
    return WRAPPER.format(
        name=symbol.name,
        number=NUMBERS[symbol.name],
        count=len(places),
        declarations=", ".join(f"{c_type(each)} a{i}" for i, each in places.items()) or "void",
        values=", ".join(f"(uint64_t)a{i}" for i in places) or "0",
        names=", ".join(f"a{i}" for i in places),
        outputs="".join(OUTPUT.format(place=i) for i, each in places.items() if each.is_output),
    )
