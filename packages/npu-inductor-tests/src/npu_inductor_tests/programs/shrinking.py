"""Shrinks a failing program. Each attempt costs a compilation, so it only takes lines away."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from npu_inductor_tests.programs.program import Line, Program


def shrink(program: Program, still_fails: Callable[[Program], bool]) -> Program:
    tried = {program}
    while True:
        for candidate in map(_without_unused_lines, _smaller(program)):
            is_new = candidate not in tried
            tried.add(candidate)
            if is_new and candidate.statements and candidate.evaluate() and still_fails(candidate):
                program = candidate
                break
        else:
            return program


def _smaller(program: Program) -> Iterator[Program]:
    for line in reversed(program.statements):
        yield _without(program, line)
    for result in program.results:
        yield replace(program, results=tuple(each for each in program.results if each != result))
    tensors = program.evaluate() or {}
    for line in (*reversed(program.statements), *program.inputs):
        if line.target and line.operands:
            yield _with_new_input(program, line, tuple(tensors[line.target].shape))
            yield _bypassing(program, line)


def _without(program: Program, removed: Line) -> Program:
    """The lines that need it go too."""
    lost = {removed.target}
    statements = []
    for line in program.statements:
        if line is removed or lost.intersection(line.operands):
            lost.add(line.target)
        else:
            statements.append(line)
    results = tuple(name for name in program.results if name not in lost)
    return Program(program.inputs, tuple(statements), results)


def _with_new_input(program: Program, replaced: Line, shape: tuple[int, ...]) -> Program:
    inputs = [line for line in program.inputs if line is not replaced]
    inputs.append(Line("input", replaced.target, f"values(device, {shape}, 7)"))
    statements = tuple(line for line in program.statements if line is not replaced)
    return Program(tuple(inputs), statements, program.results)


def _bypassing(program: Program, bypassed: Line) -> Program:
    """Its users get its first operand."""
    old, new = bypassed.target, bypassed.operands[0]
    return Program(
        tuple(line for line in program.inputs if line is not bypassed),
        tuple(line.renamed(old, new) for line in program.statements if line is not bypassed),
        tuple(dict.fromkeys(new if name == old else name for name in program.results)),
    )


def _without_unused_lines(program: Program) -> Program:
    needed = set(program.results)

    def keep_needed(lines: tuple[Line, ...]) -> tuple[Line, ...]:
        kept = []
        for line in reversed(lines):
            if not line.target or line.target in needed:
                needed.update(line.operands)
                kept.append(line)
        return tuple(reversed(kept))

    statements = keep_needed(program.statements)
    return Program(keep_needed(program.inputs), statements, program.results)
