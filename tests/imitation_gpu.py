"""An imitation GPU, so that a machine without one finds code that would break CUDA's rules.

All arithmetic is the CPU's. The imitation only tracks which storages are said to be on the GPU, and raises where
CUDA would: for operands or a generator of another device, for ``numpy()``, and for waiting on the host while a graph is
captured. It shows nothing of cuDNN, streams, real memory or speed.
"""

import contextlib
import sys
import weakref
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ding_like.utils.tensors import map_tensors, tensors_in

CUDA = torch.device("cuda:0")
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)
_MOVES = {torch.Tensor.to: None, torch.Tensor.cpu: "cpu", torch.Tensor.cuda: "cuda"}
_NEED_VALUES = ("_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "bincount")
_TAKE_ANY_DEVICE = ("set_", "is_set_to", "lift_fresh", "_has_compatible_shallow_copy_type")


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def _is_cuda(device):
    return torch.device(device).type == "cuda"


class ImitationGPU:
    """``with ImitationGPU().installed() as gpu`` makes torch find one GPU."""

    def __init__(self):
        self.storages = weakref.WeakSet()
        self.generators = {}  # by their C++ objects, since an operation gets another Python object for each
        self.allocates_here = False  # where the operation under way puts a tensor that it makes from nothing
        self.capturing = None
        self.replays = 0
        self.free_bytes = 2**33

    def holds(self, tensor):
        return _storage(tensor) in self.storages

    def place(self, tensor, here):
        (self.storages.add if here else self.storages.discard)(_storage(tensor))
        return tensor

    def wait_for_host(self, reason):
        if self.capturing:
            raise RuntimeError(f"{reason} is not permitted while a CUDA graph is captured.")

    def transfer(self, tensor, here):
        if self.holds(tensor) == here:
            return tensor
        self.wait_for_host("A transfer")
        return self.place(tensor.clone(), here)

    def _generator_class(self):
        gpu, real = self, torch.Generator

        class Generator(real):
            def __new__(cls, device="cpu"):
                if not _is_cuda(device):
                    return real()
                generator = super().__new__(cls)
                gpu.generators[generator._cdata] = generator
                return generator

            def __init__(self, device):
                pass

            device = CUDA

        return Generator

    @contextlib.contextmanager
    def _capture(self, graph, stream=None):
        generators = {generator: generator.get_state() for generator in (torch.default_generator, *graph.generators)}
        self.capturing = graph
        try:
            yield
        finally:
            self.capturing = None
            for generator, state in generators.items():
                generator.set_state(state)

    @contextlib.contextmanager
    def installed(self):
        def nothing(*_):
            return None

        cuda = dict.fromkeys(("Stream", "current_stream", "manual_seed_all", "set_rng_state"), nothing)
        cuda |= {"is_available": lambda: True, "device_count": lambda: 1, "get_rng_state_all": list}
        cuda |= {"default_generators": [torch.default_generator], "get_rng_state": lambda *_: torch.get_rng_state()}
        cuda |= {"CUDAGraph": lambda: _Graph(self), "graph": self._capture, "stream": contextlib.nullcontext}
        cuda |= {"mem_get_info": lambda *_: (self.free_bytes, 2**33), "max_memory_allocated": lambda *_: 2**20}
        cuda["get_device_properties"] = lambda *_: SimpleNamespace(total_memory=2**33)
        ours = [module for name, module in sys.modules.items() if name.startswith("ding_like.")]
        importers = [module for module in (torch, *ours) if vars(module).get("Generator") is torch.Generator]
        generator_class = self._generator_class()
        fork_rng = torch.random.fork_rng
        with contextlib.ExitStack() as stack:
            for module in importers:
                stack.enter_context(mock.patch.object(module, "Generator", generator_class))
            stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
            stack.enter_context(mock.patch("torch.random.fork_rng", lambda *_, **__: fork_rng([])))
            stack.enter_context(_Rules(self))
            stack.enter_context(_Devices(self))
            yield self


class _Devices(TorchFunctionMode):
    """Answers for ``tensor.device``, and takes 'cuda' out of arguments before a CPU build of torch sees it."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), getattr(function, "__name__", "")
        is_here = bool(args) and isinstance(args[0], torch.Tensor) and gpu.holds(args[0])
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if is_here else {}
            return answers[asked] if (asked := function.__self__.__name__) in answers else function(*args)
        if is_here and name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU cannot become a NumPy array.")
        if is_here and name == "tolist":
            gpu.wait_for_host("tolist")
        if name == "__deepcopy__":
            return gpu.place(function(*args), is_here)
        if function in _MOVES:
            return self._move(args[0], _MOVES[function] or args[1:], kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)

        device = kwargs.get("device")
        if device is not None and _is_cuda(device):
            kwargs["device"] = "cpu"
        here = is_here if device is None else _is_cuda(device)
        if function in _FROM_DATA:
            return gpu.transfer(function(*args, **kwargs), here)
        if function is torch.nn.functional.one_hot and is_here:  # only the CPU's kernel looks at the values
            classes = gpu.place(torch.arange(kwargs.get("num_classes") or args[1]), True)
            return (args[0][..., None] == classes).long()
        outer, gpu.allocates_here = gpu.allocates_here, here or name in ("backward", "grad")
        try:
            result = function(*args, **kwargs)
        finally:
            gpu.allocates_here = outer
        return result if device is None or not torch.is_tensor(result) else gpu.place(result, here)

    def _move(self, tensor, target, options):
        copy = options.pop("copy", False)
        target = (target,) if isinstance(target, str) else target
        device, dtype, *_ = torch._C._nn._parse_to(*target, **options)
        example = target[0] if target and torch.is_tensor(target[0]) else tensor if device is None else None
        here = _is_cuda(device) if example is None else self.gpu.holds(example)
        return self.gpu.transfer(tensor.to(dtype or tensor.dtype, copy=copy), here)


class _Rules(TorchDispatchMode):
    """Checks each ATen operation, those of a backward pass too, and puts its results where its operands are."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # or the first operation would import torch's compiler

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._call(op, op.overloadpacket.__name__, args, kwargs or {})

    def _call(self, op, name, args, kwargs):
        gpu = self.gpu
        if name in _TAKE_ANY_DEVICE:
            return op(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        on_host = [each for each in operands if not gpu.holds(each)]
        here = len(on_host) < len(operands) if operands else gpu.allocates_here
        is_indexing = name in ("index", "index_put", "index_put_", "_index_put_impl_")
        writes_host = op._schema.is_mutable and on_host and not gpu.holds(operands[0])
        if here and (writes_host or any(each.dim() for each in on_host)):  # a number on the host mixes with anything
            if name != "copy_" and not (is_indexing and gpu.holds(args[0])):
                raise RuntimeError(f"{op} has operands on the GPU and on the CPU.")
            gpu.wait_for_host(op)
        has_mask = is_indexing and any(index.dtype == torch.bool for index in tensors_in(args[1]))
        if here and (name in _NEED_VALUES or has_mask):
            gpu.wait_for_host(op)
        if (generator := kwargs.get("generator")) is not None:
            if (generator._cdata in gpu.generators) != here:
                raise RuntimeError(f"{op} has a generator of another device.")
            if gpu.capturing and all(generator._cdata != each._cdata for each in gpu.capturing.generators):
                raise RuntimeError(f"{op} draws from a generator that the CUDA graph does not know.")

        result = gpu.capturing.record(op, args, kwargs) if gpu.capturing and here else op(*args, **kwargs)
        if here:
            given = set(map(_storage, operands))
            gpu.storages.update(each for each in map(_storage, tensors_in(result)) if each not in given)
        return result


class _Graph:
    """As a CUDA graph, it changes no earlier tensor while it is captured, and runs no Python when it is replayed."""

    def __init__(self, gpu):
        self.gpu = gpu
        self.generators, self.steps, self.pool = [], [], set()

    def register_generator_state(self, generator):
        self.generators.append(generator)

    def record(self, op, args, kwargs):
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        arguments = map_tensors((args, kwargs), torch.Tensor.detach)  # whose shapes no later call can change
        if op._schema.is_mutable:
            self.steps.append((op, arguments, []))
            written = kwargs.get("out", args[0])
            is_own = all(_storage(each) in self.pool for each in tensors_in(written))
            return op(*args, **kwargs) if is_own else written if op._schema.returns else None
        result = op(*args, **kwargs)
        self.pool.update(map(_storage, tensors_in(result)))
        self.steps.append((op, arguments, [each.detach() for each in tensors_in(result)]))
        return result

    def replay(self):
        self.gpu.replays += 1
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
            for op, (args, kwargs), outputs in self.steps:
                for output, value in zip(outputs, tensors_in(op(*args, **kwargs)), strict=False):
                    output.copy_(value)
