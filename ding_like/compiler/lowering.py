"""Lowering: rewrites traced operations as loops and matrix multiplications. Those without a rule are left to torch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ding_like.compiler.convolution import ConvolutionRules, convolution_obstacle
from ding_like.compiler.formulas import FORMULAS, POWERS, SCALED_SUMS, WHOLE_NUMBER_FORMULAS
from ding_like.compiler.pooling import PoolingRules, pooling_obstacle
from ding_like.compiler.steps import Fallback, View
from ding_like.compiler.tracing import Call, Trace, address
from ding_like.utils.tensors import tensors_in

C_TYPES = {torch.float32: "float", torch.int64: "int64", torch.uint8: "uint8", torch.bool: "bool"}


def _reduced_shape(x: Tensor, dims: Sequence[int] | int | None) -> list[int]:
    """The shape of ``x`` after reducing these axes, or all, with ``keepdim=True``."""
    axes = [dims] if isinstance(dims, int) else dims or range(x.dim())
    return [1 if axis in axes or axis - x.dim() in axes else size for axis, size in enumerate(x.shape)]


class Lowering(ConvolutionRules, PoolingRules):
    """The ``steps`` that a trace is lowered to, and the ``buffers`` that they use.

    The method ``rule_<op>``, here or in a base class, lowers the ATen operation ``<op>``.
    It takes the operation's results, and then its arguments by name.
    The tensors only stand for places in memory: a rule never reads their values.
    """

    def __init__(self, trace: Trace) -> None:
        super().__init__(set(trace.made))
        for call in trace.calls:
            self.register(*tensors_in((call.args, call.kwargs, call.results)))
            self.call = call
            self._lower(call)

    def _lower(self, call: Call) -> None:
        name = call.name
        named = call.named
        rule = getattr(self, f"rule_{name.lstrip('_')}", None)
        if name.startswith(("empty", "new_empty")):
            return
        if name not in FORMULAS and not rule:
            self.steps.append(Fallback(call, "a random draw" if call.is_random else "no kernel for it"))
        elif reason := _unsupported(call) or convolution_obstacle(call) or pooling_obstacle(call):
            self.steps.append(Fallback(call, reason))
        elif name in FORMULAS and _formula_applies(name, named, call.results[0]):
            self.each(call.results[0], _formula(name, named, call.results[0]), **named)
        elif rule and not call.schema.is_mutable and _rule_applies(name, named, call.results):
            rule(*call.results, **{("x" if key == "self" else key): value for key, value in named.items()})
        else:
            self.steps.append(Fallback(call, "no kernel for these arguments"))

    # Matrix multiplication.

    def rule_mm(self, out: Tensor, x: Tensor, mat2: Tensor) -> None:
        self.matmul(out, x, mat2)

    def rule_bmm(self, out: Tensor, x: Tensor, mat2: Tensor) -> None:
        for matrices in zip(out, x, mat2, strict=True):
            self.matmul(*matrices)

    def rule_addmm(self, out: Tensor, x: Tensor, mat1: Tensor, mat2: Tensor, beta: float, alpha: float) -> None:
        matmul = self.matmul(self.new(out.shape), mat1, mat2)
        # With beta = 0, torch ignores x, even a NaN in it.
        self.each(out, "{beta} * {x} + {alpha} * {matmul}", beta=beta, x=x if beta else 0, alpha=alpha, matmul=matmul)

    # Reductions.

    def rule_sum(self, out: Tensor, x: Tensor, dim: Any = None, **_: Any) -> None:
        self.reduce("sum", x.shape, out.view(_reduced_shape(x, dim)), "{x}", x=x)

    def rule_mean(self, out: Tensor, x: Tensor, dim: Any = None, **_: Any) -> None:
        self.rule_sum(out, x, dim)
        self.each(out, "{total} / {n}", total=out, n=x.numel() // out.numel())

    def rule_amax(self, out: Tensor, x: Tensor, dim: Any, **_: Any) -> Tensor:
        return self.reduce("most", x.shape, out.view(_reduced_shape(x, dim)), "{x}", x=x)

    def rule_amin(self, out: Tensor, x: Tensor, dim: Any, **_: Any) -> None:
        self.reduce("least", x.shape, out.view(_reduced_shape(x, dim)), "{x}", x=x)

    def rule_argmax(self, out: Tensor, x: Tensor, dim: int, **_: Any) -> None:
        n = x.shape[dim]
        top = self.rule_amax(self.new(_reduced_shape(x, dim)), x, dim)
        position = self.constant(torch.arange(n).view(n, *[1] * (x.dim() - 1 - dim % x.dim())))
        formula = "choose(({x} == {top}) | ({x} != {x}), {position}, {n})"
        self.reduce("least", x.shape, out.view(top.shape), formula, x=x, top=top, position=position, n=n)

    def rule_linalg_vector_norm(self, out: Tensor, x: Tensor, dim: Any, **_: Any) -> None:
        self.reduce("sum", x.shape, out.view(_reduced_shape(x, dim)), "{x} * {x}", x=x)
        self.each(out, "__builtin_sqrtf({total})", total=out)

    # Softmax, log-softmax and logsumexp.

    def _exponentials(self, x: Tensor, dim: Any, term: str = "exp({x} - {top})") -> tuple[Tensor, Tensor, Tensor]:
        """The largest element, exp(x - largest), and the sum of that. An infinite largest one gives NaN."""
        top = self.rule_amax(self.new(_reduced_shape(x, dim)), x, dim)
        terms = self.each(self.new(x.shape), term, x=x, top=top)
        return top, terms, self.reduce("sum", x.shape, self.new(top.shape), "{terms}", terms=terms)

    def rule_logsumexp(self, out: Tensor, x: Tensor, dim: Any, **_: Any) -> None:
        # Unlike softmax, it is infinite where the largest element is.
        top, _terms, total = self._exponentials(x, dim, "choose({x} == {top}, 1, exp({x} - {top}))")
        self.each(out.view(top.shape), "{top} + __builtin_logf({total})", top=top, total=total)

    def rule_softmax(self, out: Tensor, x: Tensor, dim: int, **_: Any) -> None:
        _top, terms, total = self._exponentials(x, dim)
        inverse = self.each(total, "1 / {total}", total=total)
        self.each(out, "{terms} * {inverse}", terms=terms, inverse=inverse)

    def rule_log_softmax(self, out: Tensor, x: Tensor, dim: int, **_: Any) -> None:
        top, _terms, total = self._exponentials(x, dim)
        log_total = self.each(total, "__builtin_logf({total})", total=total)
        self.each(out, "{x} - {top} - {log_total}", x=x, top=top, log_total=log_total)

    def rule_softmax_backward_data(self, out: Tensor, grad_output: Tensor, output: Tensor, dim: int, **_: Any) -> None:
        total = self.reduce("sum", out.shape, self.new(_reduced_shape(out, dim)), "{g} * {p}", g=grad_output, p=output)
        self.each(out, "{p} * ({g} - {total})", g=grad_output, p=output, total=total)

    def rule_log_softmax_backward_data(
        self, out: Tensor, grad_output: Tensor, output: Tensor, dim: int, **_: Any
    ) -> None:
        total = self.reduce("sum", out.shape, self.new(_reduced_shape(out, dim)), "{g}", g=grad_output)
        self.each(out, "{g} - exp({log_p}) * {total}", g=grad_output, log_p=output, total=total)

    # Activations that are more than a formula.

    def rule_elu_backward(self, out: Tensor, self_or_result: Tensor, is_result: bool, **given: Any) -> None:
        slope = "({x} + {alpha} * {scale})" if is_result else "{alpha} * {scale} * exp({x} * {input_scale})"
        formula = "choose({x} > 0, {grad_output} * {scale}, {grad_output} * {input_scale} * " + slope + ")"
        self.each(out, formula, x=self_or_result, **given)
        self.repeat_in_torch_unless_finite(self_or_result)  # its vector and scalar loops treat a NaN differently

    # Layer normalisation.

    def rule_native_layer_norm(self, out: Tensor, mean: Tensor, rstd: Tensor, input: Tensor, **given: Any) -> None:
        values = {"x": input, "mean": mean, "rstd": rstd, "n": out.numel() // mean.numel(), **_affine(given)}
        # Summed from each row's first element, so that a constant row has its exact mean, as in torch.
        values["first"] = input.as_strided(mean.shape, input.stride())
        self.reduce("sum", out.shape, mean, "{x} - {first}", **values)
        self.each(mean, "{first} + {mean} / {n}", **values)
        self.reduce("sum", out.shape, rstd, "({x} - {mean}) * ({x} - {mean})", **values)
        self.each(rstd, "1 / __builtin_sqrtf({rstd} / {n} + {eps})", eps=given["eps"], **values)
        self.each(out, "({x} - {mean}) * {rstd} * {weight} + {bias}", **values)

    def rule_native_layer_norm_backward(self, *results: Tensor, grad_out: Tensor, input: Tensor, **given: Any) -> None:
        mean = given["mean"]
        shape = input.shape
        normal = "({x} - {mean}) * {rstd}"
        values = {"g": grad_out, "x": input, "mean": mean, "rstd": given["rstd"], **_affine(given)}
        wanted = iter(results)
        for_input, for_weight, for_bias = (next(wanted) if needed else None for needed in given["output_mask"])
        if for_weight is not None:
            self.reduce("sum", shape, for_weight, "{g} * " + normal, **values)
        if for_bias is not None:
            self.reduce("sum", shape, for_bias, "{g}", **values)
        if for_input is not None:
            # In the form that torch has, which decides whether an infinite gradient becomes NaN.
            values["share"] = mean.numel() / input.numel()
            total = self.reduce("sum", shape, self.new(mean.shape), "{g} * {weight}", **values)
            moment = self.reduce("sum", shape, self.new(mean.shape), "{g} * {weight} * {x}", **values)
            values |= {"total": total, "moment": moment}
            formula = "({total} * {mean} - {moment}) * {rstd} * {rstd} * {rstd} * {share}"
            values["slope"] = self.each(self.new(mean.shape), formula, **values)
            values["level"] = self.each(
                self.new(mean.shape), "-{slope} * {mean} - {total} * {rstd} * {share}", **values
            )
            self.each(for_input, "{rstd} * {g} * {weight} + {slope} * {x} + {level}", **values)

    # Concatenation and indexing.

    def rule_cat(self, out: Tensor, tensors: list[Tensor], dim: int) -> None:
        for part, x in zip(out.split([x.shape[dim] for x in tensors], dim), tensors, strict=True):
            self.each(part, "{x}", x=x)

    def rule_stack(self, out: Tensor, tensors: list[Tensor], dim: int) -> None:
        for part, x in zip(out.unbind(dim), tensors, strict=True):
            self.each(part, "{x}", x=x)

    def rule_select_backward(self, out: Tensor, grad_output: Tensor, dim: int, index: int, **_: Any) -> None:
        self.each(out, "0")
        self.each(out.select(dim, index), "{g}", g=grad_output)

    def rule_slice_backward(self, out: Tensor, grad_output: Tensor, dim: int, **given: Any) -> None:
        self.each(out, "0")
        part = [slice(None)] * (dim % out.dim()) + [slice(given["start"], given["end"], given["step"])]
        self.each(out[tuple(part)], "{g}", g=grad_output)

    def rule_constant_pad_nd(self, out: Tensor, x: Tensor, pad: list[int], value: float) -> None:
        self.each(out, "{value}", value=float(value))
        for axis, before in enumerate(pad[::2], 1):  # from the last axis on; a negative amount crops
            first, end = max(before, 0), min(before + x.shape[-axis], out.shape[-axis])
            if end <= first:
                return
            out, x = out.narrow(-axis, first, end - first), x.narrow(-axis, first - before, end - first)
        self.each(out, "{x}", x=x)

    def _indexed(self, x: Tensor, dim: int, index: Tensor) -> dict[str, Any]:
        """What ``_ELEMENT`` needs to name the elements of ``x`` that ``index`` picks along ``dim``."""
        strides = [0 if axis == dim % x.dim() else stride for axis, stride in enumerate(x.stride())]
        return {"x": x.as_strided(index.shape, strides), "index": index, "n": x.shape[dim], "stride": x.stride(dim)}

    def rule_gather(self, out: Tensor, x: Tensor, dim: int, index: Tensor, **_: Any) -> None:
        self.loop(out, "{out} = (&{x})" + _ELEMENT, self._indexed(x, dim, index), statement=True)

    def rule_index_select(self, out: Tensor, x: Tensor, dim: int, index: Tensor) -> None:
        self.rule_gather(out, x, dim, index.view(-1, *[1] * (x.dim() - 1 - dim % x.dim())).expand(out.shape))

    def rule_scatter_add(self, out: Tensor, x: Tensor, dim: int, index: Tensor, src: Tensor) -> None:
        self.each(out, "{x}", x=x)
        values = self._indexed(out, dim, index)
        values["src"] = src.as_strided(index.shape, src.stride())
        self.loop(values["x"], "(&{out})" + _ELEMENT + " += {src}", values, statement=True)


_ELEMENT = "[within({index}, {n}, fault) * {stride}]"


def _affine(given: dict[str, Any]) -> dict[str, Any]:
    return {name: default if given[name] is None else given[name] for name, default in (("weight", 1), ("bias", 0))}


def _overlaps(call: Call) -> bool:
    """Whether an operation writes into memory that it also reads through another view."""
    written = {address(tensor): View.of(tensor) for tensor in call.results}
    views = map(View.of, tensors_in((call.args, call.kwargs)))
    shared = ((view, written[view.buffer]) for view in views if view.buffer in written)
    return any(view != result and not view.is_apart_from(result) for view, result in shared)


def _unsupported(call: Call) -> str | None:
    """Why no kernel can take an operation's tensors, if so."""
    for tensor in tensors_in((call.args, call.kwargs, call.results)):
        if not tensor.is_cpu or tensor.dtype not in C_TYPES:
            return f"{tensor.dtype} on {tensor.device}"
        if not tensor.numel():
            return "an empty tensor"
    return "it writes over its own input" if _overlaps(call) else None


def _formula(name: str, named: dict[str, Any], result: Tensor) -> str:
    if name == "pow":
        return POWERS.get(named["exponent"], FORMULAS[name])
    is_scaled = name in SCALED_SUMS and named["alpha"] != 1 and result.is_floating_point()
    return SCALED_SUMS[name] if is_scaled else FORMULAS[name]


def _formula_applies(name: str, named: dict[str, Any], result: Tensor) -> bool:
    """Whether C++ converts an elementwise operation's arguments as torch does."""
    if named.get("rounding_mode") is not None or (name == "pow" and isinstance(named["exponent"], Tensor)):
        return False
    types = {tensor.dtype for tensor in tensors_in(list(named.values()))}
    has_float = torch.float32 in types or any(isinstance(value, float) for value in named.values())
    if result.dtype == torch.float32:
        return True
    if result.dtype == torch.uint8 or torch.uint8 in types:  # torch wraps at other points
        return name in ("clone", "copy", "_to_copy") and not has_float
    if result.dtype == torch.bool:
        return name in WHOLE_NUMBER_FORMULAS
    return name in WHOLE_NUMBER_FORMULAS and (not has_float or name in ("copy", "_to_copy") or "zero" in name)


def _rule_applies(name: str, named: dict[str, Any], results: list[Tensor]) -> bool:
    """Whether an operation is one of the cases that its rule is written for."""
    inputs = tensors_in(list(named.values()))
    if name in ("cat", "stack", "select_backward", "slice_backward"):
        return True
    if name in ("constant_pad_nd", "elu_backward") or "convolution" in name or "pool" in name:  # in any layout
        return results[0].dtype == torch.float32
    if name == "sum" and results[0].dtype != torch.float32:
        counts = results[0].dtype == torch.int64 and inputs[0].dtype != torch.float32
        return counts and results[0].is_contiguous()
    if name in ("gather", "index_select", "scatter_add"):
        return all(tensor.dim() for tensor in inputs)
    if (name == "bmm" and len(results[0]) > 8) or (name == "addmm" and not named["alpha"]):
        return False
    floats = name == "sum" or all(tensor.dtype == torch.float32 for tensor in inputs)
    whole_axis = name != "argmax" or (named["dim"] is not None and inputs[0].dim() > 0)
    return floats and whole_axis and named.get("ord", 2) == 2 and all(tensor.is_contiguous() for tensor in results)
