"""The notation of the operator table.

    op("Add", "x, other, alpha: Scalar, out", "torch.add(x, other, alpha=alpha)", in_place=True)

The parameters are those of `aclnnAddGetWorkspaceSize`, in order, without the last two. One with no
type is a tensor that is read, except `out`. The body is TorchScript: an expression, or statements
that end in `return`. It gives one value for each written parameter. A bare `torch.name` is called
with the parameters that are read, in order, except those whose names start with an underscore.
Passing `out=out` saves a copy.

    aclop("ReduceSum", "x, axes, keep_dims: bool, out", "x.sum(ints(axes), keep_dims)")

This is a row for `aclopCompileAndExecute`. Its tensors take the call's inputs and outputs in turn,
and a list takes all the inputs. Any other parameter is the attribute of that name, and is zero if
that is absent. A call with an attribute that the row does not name is refused; one that changes no
result is named with an underscore in front.
"""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Type:
    kind: str
    """An aclsimKind of native/bridge/row.h."""
    in_script: str
    in_c: str = "const void *"
    optional: bool = False
    written: bool = False

    @property
    def member(self) -> str:
        """Of aclsimValue."""
        if self.in_c.endswith("*"):
            return "pointer"
        return "real" if self.kind == "REAL" else "integer"


TYPES = {
    "Tensor": Type("TENSOR", "Tensor"),
    "Tensor?": Type("TENSOR", "Optional[Tensor]", optional=True),
    "Tensor[]": Type("TENSORS", "List[Tensor]"),
    "Tensor?[]": Type("TENSORS", "List[Optional[Tensor]]", optional=True),
    "Out": Type("TENSOR", "Tensor", written=True),
    "Out?": Type("TENSOR", "Optional[Tensor]", optional=True, written=True),
    "Out[]": Type("TENSORS", "List[Tensor]", written=True),
    "Scalar": Type("SCALAR", "number"),
    "Scalar?": Type("SCALAR", "Optional[number]", optional=True),
    "Scalar[]": Type("SCALARS", "List[number]"),
    "int[]": Type("INTS", "List[int]"),
    "int[]?": Type("INTS", "Optional[List[int]]", optional=True),
    "bool[]": Type("BOOLS", "List[bool]"),
    "bool[]?": Type("BOOLS", "Optional[List[bool]]", optional=True),
    "int": Type("INT", "int", "int64_t"),
    "int32": Type("INT", "int", "int32_t"),
    "int8": Type("INT", "int", "int8_t"),
    "bool": Type("BOOL", "bool", "_Bool"),
    "float": Type("REAL", "float", "float"),
    "double": Type("REAL", "float", "double"),
    "str": Type("TEXT", "str"),
    "str?": Type("TEXT", "Optional[str]", optional=True),
    "dtype": Type("DTYPE", "int", "int32_t"),
    "dtype?": Type("DTYPE", "Optional[int]", "int32_t", optional=True),
}
# An aclop call passes sizes and axes as tensors.
INTS = """
def ints(x: Tensor):
    values: List[int] = x.long().reshape([-1]).tolist()
    return values
"""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type


@dataclass(frozen=True)
class Operator:
    name: str
    parameters: tuple[Parameter, ...]
    body: str
    sets_shapes: bool = False
    """The shapes of its results depend on the data, so the call waits for them."""
    uses: str = ""
    """TorchScript functions that the body calls."""

    @property
    def is_compiled(self) -> bool:
        return self.name.startswith("aclop")

    @property
    def script(self) -> str:
        body = textwrap.dedent(self.body).strip()
        statements = body if "return " in body else f"return {body}"
        parameters = ", ".join(f"{each.name}: {each.type.in_script}" for each in self.parameters)
        kernel = f"def kernel({parameters}):\n{textwrap.indent(statements, '    ')}\n"
        return f"{textwrap.dedent(self.uses)}\n{kernel}"


def op(
    name: str,
    signature: str,
    body: str,
    *,
    in_place: bool = False,
    sets_shapes: bool = False,
    uses: str = "",
) -> list[Operator]:
    """`in_place` adds `aclnnInplace<name>`, which writes its first parameter."""
    parameters = tuple(map(_parameter, signature.split(",")))
    if re.fullmatch(r"torch\.\w+", body):
        passed = [each.name for each in parameters if not each.type.written and each.name[0] != "_"]
        body = f"{body}({', '.join(passed)})"
    operator = Operator(f"aclnn{name}", parameters, body, sets_shapes, uses)
    if not in_place:
        return [operator]
    first, *others = (each for each in parameters if each.name != "out")
    written = replace(first, type=replace(first.type, written=True))
    in_place_form = replace(
        operator,
        name=f"aclnnInplace{name}",
        parameters=(written, *others),
        body=body.replace("out=out", f"out={first.name}"),
    )
    return [operator, in_place_form]


def aclop(
    name: str, signature: str, body: str, *, sets_shapes: bool = False, uses: str = ""
) -> list[Operator]:
    uses = INTS + textwrap.dedent(uses)
    (operator,) = op(name, signature, body, sets_shapes=sets_shapes, uses=uses)
    return [replace(operator, name=f"aclop{name}")]


def _parameter(declaration: str) -> Parameter:
    name, _, type_name = (part.strip() for part in declaration.partition(":"))
    return Parameter(name, TYPES[type_name or ("Out" if name == "out" else "Tensor")])
