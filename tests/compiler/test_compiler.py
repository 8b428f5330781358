"""Compiled code against torch, operation by operation, on values that it was not traced with."""

import itertools
import math
import random
import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from ding_like.compiler import toolchain
from ding_like.compiler.captured import Captured
from ding_like.compiler.formulas import FORMULAS
from ding_like.compiler.lowering import Lowering
from ding_like.compiler.program import Program
from ding_like.compiler.steps import Fallback
from ding_like.compiler.tracing import record

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
KEPT = {}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(function, *shapes, fill=torch.Tensor.normal_, **tolerance):
    inputs = [torch.randn(shape) for shape in shapes]
    trace = record(lambda: function(*inputs))
    assert trace.graph_break is None
    program = Program(trace)
    for _ in range(2):
        for tensor in inputs:
            fill(tensor)
        expected = function(*(tensor.clone() for tensor in inputs))
        tolerance = tolerance or {"rtol": 1e-4, "atol": 1e-4}
        torch.testing.assert_close(list(program()), list(expected), equal_nan=True, **tolerance)
    return trace


def with_gradients(*functions):
    def run(*inputs):
        leaves, results = [tensor.detach().requires_grad_() for tensor in inputs], []
        for function in functions:
            value = function(*leaves)
            gradients = torch.autograd.grad(value.square().sum(), leaves, allow_unused=True)
            results += [value.detach(), *(gradient for gradient in gradients if gradient is not None)]
        return results

    return run


def left_to_torch(trace):
    fallbacks = (step for step in Lowering(trace).steps if isinstance(step, Fallback))
    return {str(step.call.op) for step in fallbacks if step.only_if is None}


def test_every_formula():
    differentiable = with_gradients(
        lambda x, y: torch.add(x, y, alpha=2) - torch.sub(1 - x, y, alpha=0.5) * -y / 3,
        lambda x, y: torch.addcmul(x, x, y, value=2) + torch.addcdiv(y, x, y.abs() + 1, value=-1) + x.lerp(y, 0.3),
        lambda x, y: (x.abs() + 1).reciprocal() + (y * y + 1).rsqrt() + (x**2 + 1).sqrt() + (x.abs() + 1) ** 1.5,
        lambda x, y: x.exp() + (y.abs() + 0.1).log() + x.abs().log1p() + y.expm1() + x.floor() + y.sign(),
        lambda x, y: torch.minimum(x, y) + torch.maximum(x, -y) + x.clamp(-0.5, 1) + y.clamp(max=0) + x.clamp(min=0),
        lambda x, y: x.relu() + F.leaky_relu(y, 0.1) + x.tanh() + y.sigmoid() + F.silu(x) + F.softplus(y * 9, beta=2),
        lambda x, y: F.elu(x * y),
    )

    def others(x, y):
        tests = [x > y, x >= 0, x < y, x <= 0.5, x.long() == 0, x.long() != y.long(), (x > 0) & (y > 0)]
        tests += [(x > 0) | (y > 0), x.logical_and(y > 0), (x > 0).logical_or(y > 0), (x > 0).logical_not()]
        made = [torch.zeros(2), torch.ones(2), torch.full((2,), 1.5), x.new_zeros(2), x.new_ones(2), x.new_full([2], 3)]
        made += [torch.zeros_like(x), torch.full_like(x, -math.inf), x.clone().zero_(), x.clone().fill_(2)]
        return [*tests, *made, x.clone().copy_(y), x.where(x > y, 1.0), x.masked_fill(y > 0, -2), x.long() / 2]

    traces = [check(function, (5, 19), (19,)) for function in (differentiable, others)]
    used = {call.op._schema.name.removeprefix("aten::").removesuffix("_") for trace in traces for call in trace.calls}
    assert not FORMULAS.keys() - used
    assert not any(map(left_to_torch, traces))


def test_what_a_cancellation_leaves_of_a_product_is_rounded_as_in_torch():
    check(lambda x, y: [torch.addcmul(-(x * y), x, y), torch.add(-(0.9 * y), y, alpha=0.9)], 64, 64, rtol=0, atol=0)


def test_exp_and_tanh_are_accurate_and_special_values_pass():
    special = torch.tensor([math.nan, math.inf, -math.inf, 0, 1e-20, -1e-6, 88.5, 89, -87, -200, 1e30])
    values = torch.cat([special, torch.linspace(-80, 80, 989), torch.linspace(-1, 1, 1000)])

    def function(x):
        folds = [x.view(-1, 4).amax(1), x.view(-1, 4).amin(1), x.view(-1, 4).argmax(1), x[1:7].view(3, 2).logsumexp(1)]
        return [x.exp(), x.tanh(), x.sigmoid(), x.relu(), x.clamp(-1, 1), torch.minimum(x[None, 5:6], x), *folds]

    check(function, (2000,), fill=lambda tensor: tensor.copy_(values), rtol=1e-6, atol=1e-37)


@pytest.mark.slow
def test_folds_softmax_and_layer_norm():
    along = [
        lambda x, w, reduce=reduce, dim=dim: reduce(x.transpose(0, 1) * w, dim)
        for reduce in (torch.sum, torch.mean, torch.amax, torch.amin, torch.softmax, torch.log_softmax, torch.logsumexp)
        for dim in (0, -1)
    ]
    function = with_gradients(
        *along,
        lambda x, w: x.sum() + x.mean((0, 2), keepdim=True) + torch.linalg.vector_norm(w),
        lambda x, w: F.layer_norm(x, (21,), w, w * 2),
        lambda x, w: F.layer_norm(x + 100, (4, 21)) * w,
    )
    check(function, (3, 4, 21), (21,), rtol=1e-3, atol=1e-3)
    assert not left_to_torch(check(lambda x: [x.argmax(0), x.argmax(-1), x.floor().argmax(1, True)], (3, 4, 21)))


def test_moving_elements():
    index = torch.tensor([[2, 0], [1, 1], [0, 3]])
    function = with_gradients(
        lambda x: torch.cat([x, x[:, 1:3] * 2], -1)[1],
        lambda x: torch.stack([x[0], x[2]], 1),
        lambda x: x.gather(1, index) + x.t().gather(0, index.t()).t(),
        lambda x: x.scatter_add(1, index, x[:, 2:] * 3),
    )
    check(function, (3, 4))
    trace = check(lambda x: [x.index_select(1, index[:, 1]), x.index_select(0, index[:, 0])], (3, 4))
    assert not left_to_torch(trace)
    index[0, 0] = 10**12
    with pytest.raises(IndexError):
        Program(trace)()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [None, [], ["-mavx2", "-mfma"]], ids=["native", "baseline", "avx2"])
def test_products_of_any_size_and_layout(flags, monkeypatch):
    if flags and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    if flags is not None:
        monkeypatch.setattr(toolchain, "_NATIVE", flags)
    sizes, rng = [1, 2, 3, 7, 16, 17, 33, 48, 64, 65, 130, 300], random.Random(0)
    layouts = [
        lambda x, rows, columns: x[:rows, :columns],
        lambda x, rows, columns: x[:columns, 1 : rows + 1].t(),
        lambda x, rows, columns: x.view(-1)[: rows * columns].view(rows, columns),
        lambda x, rows, columns: x[:rows, : 2 * columns : 2],
    ]
    cases = [(*pair, *rng.choices(sizes, k=3)) for pair in itertools.product(layouts, repeat=2) for _ in range(20)]

    def function(x, y):
        batched = x[:6, :5].unflatten(0, (2, 3)) @ y[:10, :4].unflatten(0, (2, 5))
        scaled = torch.addmm(x[0, :4], x[:3, :5], y[:5, :4], beta=2, alpha=3)
        return [batched, scaled, *(left(x, m, k) @ right(y, k, n) for left, right, m, k, n in cases)]

    check(function, (300, 600), (300, 600))


@pytest.mark.slow
def test_random_programs_with_views_and_writes_in_place():
    """Fusing, reordering and sharing memory must respect every dependency."""
    moves = [
        lambda a, b: a + b,
        lambda a, b: a.t() * 0.5,
        lambda a, b: a.mul_(0.9),
        lambda a, b: a.add_(b.tanh().t()),
        lambda a, b: a[1:].copy_(b[:-1] * 0.5)[:1].expand(6, 6).clone(),
        lambda a, b: a - b.mean(0),
        lambda a, b: a * b.amax(1, keepdim=True).tanh(),
        lambda a, b: (a @ b).tanh(),
        lambda a, b: a.cumsum(0).sin() + b,
        lambda a, b: torch.tensor([1.0, 2, 3, 4, 5, 6]).add_(a[0]) * b.tanh(),
    ]

    def function(*inputs):
        results = []
        for seed in range(12):
            rng, values = random.Random(seed), list(inputs)
            for _ in range(12):
                values.append(rng.choice(moves)(rng.choice(values[-4:]), rng.choice(values)))
            results += [values[-1].clone(), values[-3].sum(0)]
        return [*results, *inputs]

    check(function, (6, 6), (6, 6), rtol=1e-3, atol=1e-3)


def test_infinities_and_nans_come_out_as_in_torch():
    special = torch.tensor([math.nan, math.inf, -math.inf, 0, 1e4, -1, 0.3])
    rows = torch.cartesian_prod(special, special, special)

    def function(x):
        a, b, c = x.unbind(1)
        lerps = [a.lerp(b, c), a.lerp(b, 0.0), a.lerp(b, 1.0), a.lerp(b, 0.7)]
        ignored = [torch.addmm(x, x[:, :1], x[:1], beta=0), torch.addmm(x, x[:, :1], x[:1], alpha=0)]
        return [
            x.softmax(1),
            x.log_softmax(1),
            x.logsumexp(1),
            x**0.5,
            x**-0.5,
            (x * x - x * x).sqrt(),
            *lerps,
            *ignored,
        ]

    check(function, rows.shape, fill=lambda tensor: tensor.copy_(rows))


def test_an_infinite_gradient_spreads_as_in_torch():
    def function(x):
        leaf, gradient = x.detach().requires_grad_(), x.new_tensor([1, math.inf, 2])
        values = [leaf.max() * gradient.sum(), (F.layer_norm(leaf, [3]) * gradient).sum()]
        values.append((F.softplus(leaf - 95) * gradient).sum())
        return [torch.autograd.grad(value, leaf)[0] for value in values]

    check(function, (20, 3))


def test_whole_numbers_are_not_rounded_or_widened():
    def function(x):
        large, byte = x.long() + 2**40 + 1, (x.abs() * 50).to(torch.uint8)
        return [large.abs(), large.floor(), (large % 99991) ** 3, (byte - 200) < 100, x.sum(dtype=torch.int64)]

    check(function, (40,), rtol=0, atol=0)


@torch.no_grad()
def test_recurrent_layers_attention_and_one_hot_when_acting():
    lstm = torch.nn.LSTM(4, 3, batch_first=True)
    attention = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    padding = torch.tensor([[False, True], [True, True]])

    def function(x):
        return [lstm(x)[0], attention(x, src_key_padding_mask=padding), F.one_hot(x.argmax(2), 4)]

    check(function, (2, 2, 4))


def test_a_numpy_array_is_read_and_never_overwritten():
    array, x = np.float32([1, 2]), torch.ones(2)
    results, reasons = captured_calls(lambda: [(torch.from_numpy(array) * x).cumsum(0).cumsum(0) + 1])
    assert results[-1].tolist() == [2, 5] and array.tolist() == [1, 2] and not reasons


def test_other_operations_run_in_torch():
    function = with_gradients(lambda x, w: F.gelu(F.max_pool2d(F.conv2d(x, w), 2)).double().flatten(1).float() * 2)
    assert "aten.gelu.default" in left_to_torch(check(function, (2, 3, 8, 8), (4, 3, 3, 3)))


def test_an_operation_that_changes_one_tensor_and_returns_another():
    check(lambda x: [F.rrelu(x) * 2], (4, 5))


@pytest.mark.parametrize("finish", [torch.clone, lambda x: x.argmax(0)])
def test_a_step_that_does_nothing_is_caught(finish, monkeypatch):
    monkeypatch.setattr("ding_like.compiler.program.torch_step", lambda *_: lambda: None)
    x = torch.arange(4.0)
    assert "other results" in captured_calls(lambda: [finish(x.cumsum(0))])[1][0]


def captured_calls(function, n=4):
    reasons = []
    capture = Captured(function, torch.device("cpu"), reasons.append)
    return [capture.run()[0].clone() for _ in range(n)], reasons


def test_each_call_has_its_effects_once_and_random_numbers_go_on():
    def make():
        total, generator = torch.zeros(3), torch.Generator().manual_seed(1)
        return lambda: [total.add_(torch.randn(3, generator=generator) + torch.rand(3)) * 1]

    results, reasons = captured_calls(make())
    torch.manual_seed(0)
    eager = make()
    torch.testing.assert_close(results, [eager()[0] for _ in results])
    assert not reasons


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda x: x * x.sum().item(), "reads the values"),
        (lambda x: x * 2 if x.sum() > 0 else x, "reads the values"),
        (lambda x: x[x > 1], "reads the values"),
        (lambda x: torch.from_numpy(np.sin(x.numpy())), "reads the values"),
        (lambda x: x * (1 if random.random() < 2 else 0), "random numbers"),
        (lambda x: x * (1 if np.random.rand() < 2 else 0), "random numbers"),
        (lambda x: KEPT.update(last=(x * 2).detach()[:1]) or x * 3, "keeps a new tensor"),
        (lambda x: x * torch.tensor([each > 2 for each in x]), "reads the values"),
        (lambda x: x * torch.Tensor([x[0]]), "reads the values"),
        (lambda x: x[None][0, [(x[0] > 2).long()]], "reads the values"),
        (lambda x: torch.ones(9).tensor_split(x[:1].long())[0].sum(), "reads the values"),
        (lambda x: pack_padded_sequence(torch.ones(9, 1, 1), x[:1].long()).data.sum(), "reads the values"),
        (lambda x: (torch.complex(x, x).conj() * 1j).real, "complex"),
        (lambda x: x + torch.rand(2, generator=torch.Generator().manual_seed(0)), "resets a random generator"),
        (lambda x: torch.from_numpy(np.ones(2, "f")).add_(x), "writes into a NumPy array"),
    ],
)
def test_what_cannot_be_replayed_runs_eagerly(make, reason):
    x = torch.zeros(2)
    results, reasons = captured_calls(lambda: [make(x.add_(1))])
    assert len(reasons) == 1 and reason in reasons[0]
    torch.testing.assert_close(results, [make(torch.full((2,), n + 1.0)) for n in range(4)])


def test_a_function_that_uses_an_iterator_runs_eagerly():
    x, counter = torch.ones(1), itertools.count()
    results, reasons = captured_calls(lambda: [x * (next(counter) // 3)])
    assert "iterator" in reasons[0] and results == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("formula", "reason"), [("{self} - {other}", "other results"), ("no C++", "failed"), ("{typo}", "KeyError")]
)
def test_wrong_code_is_caught_and_leaves_no_mark(formula, reason, monkeypatch):
    monkeypatch.setitem(FORMULAS, "add", formula)
    x = torch.zeros(2)
    results, reasons = captured_calls(lambda: [x.add_(1) * 1])
    assert reason in reasons[0] and [result[0] for result in results] == [1, 2, 3, 4]
