"""Code generation: writes scheduled steps as C++. Sizes and strides are constants; only pointers are passed in."""

import math
from collections.abc import Callable
from importlib.resources import files

import torch

from ding_like.compiler.lowering import C_TYPES
from ding_like.compiler.schedule import FusionGroup
from ding_like.compiler.steps import Loop, Matmul, PatchMatmul, Transpose, View

_IDENTITY = {"sum": "0", "most": "lowest<{}>", "least": "highest<{}>"}


class CppWriter:
    """Builds the C++ source of one program: a kernel for each fused loop, and entry points that call the kernels.

    ``slot`` gives the index in the table of pointers of a buffer, by its address, or of a routine, by its name.
    """

    def __init__(self, slot: Callable[[int | str], int], registers: set[int]) -> None:
        self._slot = slot
        self._registers = registers
        self._kernels: dict[str, str] = {}  # layers of one shape share a kernel, which saves compiling it again
        self._entries: list[str] = []

    def add(self, groups: list[FusionGroup]) -> str:
        """Add an entry point that runs these groups, and return its name. It returns true on an index out of range."""
        name = f"run_{len(self._entries)}"
        lines = map(self._line, groups)
        body = "\n  ".join(["bool fault = false;", *lines, "return fault;"])
        self._entries.append(f"ENTRY {name}(void** at) {{\n  {body}\n}}")
        return name

    def text(self) -> str:
        kernels = (f"KERNEL {name}{text}" for text, name in self._kernels.items())
        return "\n".join([files(__package__).joinpath("kernels.h").read_text("utf-8"), *kernels, *self._entries, ""])

    def _pointer(self, view: View, kind: str = "") -> str:
        return f"({kind or C_TYPES[view.dtype]}*)at[{self._slot(view.buffer)}] + {view.offset}"

    def _matrix(self, view: View) -> str:
        return f"{{{self._pointer(view)}, {view.strides[0]}, {view.strides[1]}}}"

    def _routine(self, name: str, *arguments: int | str) -> str:
        return f"(({name}*)at[{self._slot(name)}])({', '.join(map(str, arguments))});"

    def _line(self, group: FusionGroup) -> str:
        first = group[0]
        if isinstance(first, Matmul):
            matrices = map(self._matrix, (first.left, first.right, first.out))
            return self._routine("matmul", *first.out.shape, first.right.shape[0], *matrices)
        if isinstance(first, PatchMatmul):
            patches = f"{{{', '.join(map(self._pointer, (first.image, first.rows, first.columns)))}}}"
            matrices = map(self._matrix, (first.right, first.out))
            return self._routine("patch_matmul", *first.out.shape, first.right.shape[0], patches, *matrices)
        if isinstance(first, Transpose):
            return self._routine("transpose", *first.sizes, self._pointer(first.source), self._pointer(first.out))
        loops = [step for step in group if isinstance(step, Loop)]
        views = dict.fromkeys(view for loop in loops for view in (*loop.inputs, loop.out))
        stored = [view for view in views if view.buffer not in self._registers]
        text = _kernel(loops, stored, [view for view in views if view not in stored])
        name = self._kernels.setdefault(text, f"kernel_{len(self._kernels)}")
        return f"fault |= {name}({', '.join(map(self._pointer, stored, _stored_types(loops, stored)))});"


def _stored_types(loops: list[Loop], stored: list[View]) -> list[str]:
    """g++ vectorises no loop that loads a bool, so booleans that are only read are taken as bytes."""
    written = {loop.out for loop in loops}
    return ["uint8" if view.dtype == torch.bool and view not in written else C_TYPES[view.dtype] for view in stored]


def _axes(views: list[View]) -> list[tuple[int, list[int]]]:
    """The size of each nested loop, outermost first, with every view's stride along it."""
    axes = [(size, [view.strides[axis] for view in views]) for axis, size in enumerate(views[0].shape) if size > 1]
    merged: list[tuple[int, list[int]]] = []
    for size, strides in sorted(axes, key=lambda axis: -max(axis[1])):
        outer = merged.pop()[0] if merged and merged[-1][1] == [stride * size for stride in strides] else 1
        merged.append((outer * size, strides))
    return merged or [(1, [0] * len(views))]


def _kernel(loops: list[Loop], stored: list[View], local: list[View]) -> str:
    """The parameters and body of one fused loop. ``stored`` views are in memory, and ``local`` ones are variables."""
    axes = _axes(stored)
    element = {view: f"v{number}" for number, view in enumerate(local)}
    for number, view in enumerate(stored):
        terms = [f"i{depth} * {strides[number]}" for depth, (_, strides) in enumerate(axes) if strides[number]]
        element[view] = f"p{number}[{' + '.join(terms) or 0}]"

    first = ["bool fault = false;"]  # lines ahead of all loops
    before = []  # lines just ahead of the innermost loop
    body = [f"{C_TYPES[view.dtype]} {element[view]};" for view in local]
    after = []  # lines just after the innermost loop
    sums = []
    for loop in loops:
        out = element[loop.out]
        kind = C_TYPES[loop.out.dtype]
        value = loop.formula.format(*(element[view] for view in loop.inputs), out=out)
        if not loop.reduce:
            body.append(f"{value};" if loop.statement else f"{out} = {value};")
            continue
        number = stored.index(loop.out)
        identity = _IDENTITY[loop.reduce].format(kind)
        count = math.prod(size for size, stride in zip(loop.out.shape, loop.out.strides, strict=True) if stride)
        first.append(f"for (int64 i = 0; i < {count}; i++) p{number}[i] = {identity};")
        if axes[-1][1][number]:
            body.append(f"{out} = {loop.reduce}({out}, {value});")
        else:  # reduced along the innermost loop
            before.append(f"{kind} total{number} = {out};")
            after.append(f"{out} = total{number};")
            if loop.reduce == "sum":
                sums.append(f"total{number}")
                body.append(f"total{number} += {value};")
            else:
                body.append(f"total{number} = {loop.reduce}(total{number}, {value});")

    *outer, inner = (f"for (int64 i{depth} = 0; i{depth} < {size}; i{depth}++)" for depth, (size, _) in enumerate(axes))
    # The C++ compiler vectorises a floating-point sum only if a pragma lets it reorder the additions.
    pragma = [f"#pragma omp simd reduction(+: {', '.join(sums)})"] if sums and len(sums) == len(before) else []
    lines = [*first, *outer, "{", *before, *pragma, inner + " {", *body, "}", *after, "}", "return fault;"]
    parameters = ", ".join(f"{kind}* __restrict p{number}" for number, kind in enumerate(_stored_types(loops, stored)))
    return f"({parameters}) {{\n  " + "\n  ".join(lines) + "\n}"
