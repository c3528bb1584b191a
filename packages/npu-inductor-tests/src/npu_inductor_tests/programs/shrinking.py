"""Shrinks a failing program. Each attempt costs a compilation, so it only takes lines away."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from npu_inductor_tests.programs.hazards import hazards_of
from npu_inductor_tests.programs.program import REQUIRES_GRADIENT, Line, Program


def shrink(program: Program, still_fails: Callable[[Program], bool]) -> Program:
    """It moves away from the hazards of known defects, into which a new one could else slip."""
    tried = {program}
    while True:
        hazards = hazards_of(program).keys()
        candidates = [
            each
            for each in dict.fromkeys(map(_without_unused_lines, _smaller(program)))
            if each not in tried and each.statements and each.evaluate()
            if hazards_of(each).keys() <= hazards
        ]
        for candidate in sorted(candidates, key=lambda each: len(hazards_of(each))):
            tried.add(candidate)
            if still_fails(candidate):
                program = candidate
                break
        else:
            return program


def without_hazards(program: Program) -> Program:
    """The result of each line with a hazard becomes an input."""
    while hazards := hazards_of(program):
        line = next(iter(hazards.values()))
        tensors = program.evaluate() or {}
        if line.target and tensors:
            program = _with_new_input(program, line, tuple(tensors[line.target].shape))
        else:
            program = _without(program, line)
    return program


def _smaller(program: Program) -> Iterator[Program]:
    yield replace(program, dynamic=False)
    yield replace(program, dtype="float32")
    plain = [
        replace(line, expression=line.expression.removesuffix(REQUIRES_GRADIENT))
        for line in program.inputs
    ]
    yield replace(program, inputs=tuple(plain))
    for line in reversed(program.statements):
        yield _without(program, line)
        if not line.target and not program.results:  # this change may be all that uses its table
            yield replace(_without(program, line), results=(line.operands[0],))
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
    return replace(program, statements=tuple(statements), results=results)


def _with_new_input(program: Program, replaced: Line, shape: tuple[int, ...]) -> Program:
    inputs = [line for line in program.inputs if line is not replaced]
    inputs.append(Line("input", replaced.target, f"values(device, {shape}, 7)"))
    statements = tuple(line for line in program.statements if line is not replaced)
    return replace(program, inputs=tuple(inputs), statements=statements)


def _bypassing(program: Program, bypassed: Line) -> Program:
    """Its users get its first operand."""
    old, new = bypassed.target, bypassed.operands[0]
    statements = [line.renamed(old, new) for line in program.statements if line is not bypassed]
    return replace(
        program,
        inputs=tuple(line for line in program.inputs if line is not bypassed),
        statements=tuple(statements),
        results=tuple(dict.fromkeys(new if name == old else name for name in program.results)),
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
    return replace(program, inputs=keep_needed(program.inputs), statements=statements)
