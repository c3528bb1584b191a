"""What a program must hold to meet a known defect.

`known-defects.txt` names these. A failure whose shrunk program holds none is a new defect, even if
it comes from the same pass and gives the same message as a known one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from npu_inductor_tests.programs.program import Line, Program, overlap
from npu_inductor_tests.programs.statements import FAMILY_OF

# Inductor decomposes these to index_put, which it makes in place where it thinks that safe.
PUTS = ("index_put", "index_put_accumulate", "index_add", "index_copy", "index_fill")
SLICE_ASSIGNMENTS = ("assign_", "shift_", "add_neighbour_", "copy_odd_to_even_")
COPIES = ("clone", "copy_")
FUSIBLE_FAMILIES = ("view", "read", "pointwise", "read in another order")
FUSIBLE = [name for name, family in FAMILY_OF.items() if family in FUSIBLE_FAMILIES]


def _may_be_made_in_place(line: Line) -> bool:
    """A write that was written in place is first made a copy, like any other."""
    is_put = line.operation.removesuffix("_") in PUTS or line.operation == "permute_"
    is_scatter = FAMILY_OF[line.operation] == "write to a view"
    return is_put or is_scatter or line.operation in SLICE_ASSIGNMENTS


@dataclass(frozen=True)
class Place:
    """A line in its program, whose tensors show what aliases what."""

    program: Program
    tensors: dict[str, Tensor]
    line: Line
    earlier: tuple[Line, ...]
    later: tuple[Line, ...]

    @property
    def table(self) -> Tensor:
        return self.tensors[self.line.operands[0]]

    @property
    def may_take_its_tables_buffer(self) -> bool:
        return bool(self.line.target) and _may_be_made_in_place(self.line)

    @property
    def table_is_an_input(self) -> bool:
        return any(self.aliases(line.target, self.table) for line in self.program.inputs)

    @property
    def changes_of_table(self) -> list[Line]:
        changes = [line for line in self.later if not line.target]
        return [line for line in changes if self.aliases(line.operands[0], self.table)]

    @property
    def table_is_in_several_inputs(self) -> bool:
        return sum(self.aliases(line.target, self.table) for line in self.program.inputs) > 1

    @property
    def table_was_written(self) -> bool:
        """A change to a view, or to one of two inputs that alias, becomes a write to their base."""
        earlier = [line for line in self.earlier if self.aliases(line.operands[0], self.table)]
        changed = [line.operands[0] for line in earlier if not line.target]
        if any(self.table_is_in_several_inputs or self.is_view(name) for name in changed):
            return True
        return any(map(_may_be_made_in_place, earlier))

    @property
    def clones_a_written_input(self) -> bool:
        """Inductor removes the clone, which leaves the result of a write that is copied back."""
        return self.line.operation == "clone" and self.table_is_an_input and self.table_was_written

    @property
    def is_returned(self) -> bool:
        return self.returns(self.line.target)

    def returns(self, name: str) -> bool:
        return any(self.aliases(result, self.tensors[name]) for result in self.program.results)

    def is_view(self, name: str) -> bool:
        lines = [line for line in (*self.program.inputs, *self.earlier) if line.target == name]
        return any(self.aliases(each, self.tensors[name]) for each in lines[0].operands)

    def sources(self, names: Iterable[str], operations: Collection[str]) -> Iterator[Tensor]:
        """The named tensors, and those that they were made from by these operations."""
        makers = {line.target: line for line in self.program.statements}
        for name in names:
            yield self.tensors[name]
            if name in makers and makers[name].operation in operations:
                yield from self.sources(makers[name].operands, operations)

    def aliases(self, name: str, tensor: Tensor) -> bool:
        storage = self.tensors[name].untyped_storage()
        return storage.data_ptr() == tensor.untyped_storage().data_ptr()

    def copies_table_onto_itself(self, line: Line) -> bool:
        if line.target or not self.aliases(line.operands[0], self.table):
            return False
        if line.operation == "transpose_":
            return self.tensors[line.operands[0]].dim() == 1
        values = self.sources(line.operands[1:], ("clone",))
        return line.operation == "copy_" and any(each is self.table for each in values)

    def is_copy_back(self, change: Line) -> bool:
        is_copy = change.operation in ("copy_", "assign_")
        return is_copy and change.operands == [self.line.operands[0], self.line.target]


def _input_is_changed_later(place: Place) -> bool:
    if not (place.may_take_its_tables_buffer and place.table_is_an_input):
        return False
    # Changes to inputs are all made at the end, even an earlier one that changes nothing.
    if any(map(place.copies_table_onto_itself, place.earlier)):
        return True
    return not all(map(place.is_copy_back, place.changes_of_table))


def _result_is_copied_back_and_returned(place: Place) -> bool:
    if not (place.may_take_its_tables_buffer and place.table_is_an_input):
        return False
    return place.is_returned and any(map(place.is_copy_back, place.changes_of_table))


def _clone_lies_between_changes(place: Place) -> bool:
    return place.clones_a_written_input and bool(place.changes_of_table)


def _clone_of_a_written_input_is_returned(place: Place) -> bool:
    return place.clones_a_written_input and place.is_returned


def _is_a_second_returned_copy(place: Place) -> bool:
    if not place.line.target or not place.is_returned:
        return False
    copy = place.tensors[place.line.target]
    others = [line.target for line in place.earlier if line.target and place.returns(line.target)]
    return any(place.tensors[name].equal(copy) and not place.aliases(name, copy) for name in others)


def _table_is_expanded(place: Place) -> bool:
    return place.may_take_its_tables_buffer and 0 in place.table.stride()


def _values_are_its_table(place: Place) -> bool:
    """A clone does not help, since Inductor removes it."""
    if place.line.operation in ("permute_", "shift_"):
        return True
    values = place.sources(place.line.operands[1:], ("clone",))
    return _may_be_made_in_place(place.line) and any(overlap(place.table, each) for each in values)


def _reorders_a_written_table(place: Place) -> bool:
    if place.line.target or not place.table_was_written:
        return False
    if FAMILY_OF[place.line.operation] == "change from itself":
        return True
    values = place.sources(place.line.operands[1:], FUSIBLE)
    return any(overlap(place.table, each) for each in values)


def _replaces_its_whole_table(place: Place) -> bool:
    if place.line.operation != "slice_scatter" or not place.is_returned:
        return False
    return place.tensors[place.line.operands[1]].shape == place.table.shape


def _is_a_returned_view_of_aliased_inputs(place: Place) -> bool:
    if FAMILY_OF[place.line.operation] != "view" or not place.is_returned:
        return False
    changes = [line for line in place.program.statements if not line.target]
    is_changed = any(place.aliases(line.operands[0], place.table) for line in changes)
    return place.table_is_in_several_inputs and is_changed


def _writes_to_aliased_inputs_of_any_size(place: Place) -> bool:
    is_scatter = FAMILY_OF[place.line.operation] == "write to a view"
    return is_scatter and place.program.dynamic and place.table_is_in_several_inputs


def _puts_a_constant_at_every_other_place(place: Place) -> bool:
    """The gradient of a write does that too, with zeros."""
    is_by_twos = place.line.operation in ("stride", "slice_scatter_by_twos", "copy_odd_to_even_")
    zeroes = any(line.operation == "zero_" for line in place.program.statements)
    is_odd = any(length % 2 for length in place.table.shape)
    return is_by_twos and is_odd and (zeroes or place.program.has_gradients)


def _reduction_is_padded(place: Place) -> bool:
    if FAMILY_OF[place.line.operation] != "reduction":
        return False
    length = place.table.numel() // place.tensors[place.line.target].numel()
    return length.bit_count() > 1


def _reduction_is_copied(place: Place) -> bool:
    """A write that is not made in place starts with a copy of its table."""
    if FAMILY_OF[place.line.operation] != "reduction":
        return False
    result = place.tensors[place.line.target]
    users = [line for line in place.later if any(place.aliases(x, result) for x in line.operands)]
    return any(line.operation in COPIES or FAMILY_OF[line.operation] == "write" for line in users)


def _shifts_a_single_element(place: Place) -> bool:
    return place.line.operation in SLICE_ASSIGNMENTS and 1 in place.table.shape


def _transposes_in_place(place: Place) -> bool:
    return place.line.operation == "transpose_" and place.table.dim() > 1


def _scatter_meets_a_written_table(place: Place) -> bool:
    if not place.line.operation.startswith("scatter"):
        return False
    others = (*place.earlier, *place.later)
    tables = {line.operands[0] for line in others if FAMILY_OF[line.operation] == "write"}
    result = place.line.target or place.line.operands[0]
    return any(result in line.operands and tables & set(line.operands) for line in place.later)


HAZARDS: dict[str, Callable[[Place], bool]] = {
    "a write to a copy of an input that is changed later": _input_is_changed_later,
    "a write that is copied back into its input and returned": _result_is_copied_back_and_returned,
    "a clone of a written input that is changed again": _clone_lies_between_changes,
    "a returned clone of a written input": _clone_of_a_written_input_is_returned,
    "two returned copies of one value": _is_a_second_returned_copy,
    "a write to a copy of an expanded view": _table_is_expanded,
    "a write whose values are its own table": _values_are_its_table,
    "a written table that is then changed from itself": _reorders_a_written_table,
    "a returned write that replaces its whole table": _replaces_its_whole_table,
    "a returned view of inputs that alias and are changed": _is_a_returned_view_of_aliased_inputs,
    "a dynamic write to a view of inputs that alias": _writes_to_aliased_inputs_of_any_size,
    "a constant at every other place of an odd length": _puts_a_constant_at_every_other_place,
    "a reduction whose length is no power of two": _reduction_is_padded,
    "a reduction whose result is copied": _reduction_is_copied,
    "an assignment to a slice of one element": _shifts_a_single_element,
    "a table that is copied from its own transpose": _transposes_in_place,
    "a scatter that is combined with the table of another write": _scatter_meets_a_written_table,
}


@functools.lru_cache(maxsize=256)
def hazards_of(program: Program) -> dict[str, Line]:
    """Each with the first line that has it."""
    tensors = program.evaluate()
    if tensors is None:
        return {}
    found: dict[str, Line] = {}
    for name, holds in HAZARDS.items():
        for number, line in enumerate(program.statements):
            earlier, later = program.statements[:number], program.statements[number + 1 :]
            if holds(Place(program, tensors, line, earlier, later)):
                found.setdefault(name, line)
    return found
