"""A torch module as a layer. Torch does its passes, and the weights are the network's as ever."""

import contextlib
import functools
import io
import math
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from pg_agents.errors import Diverged
from pg_agents.jit.lanes import padded
from pg_agents.jit.struct import in_python
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer, Named

Reader = Callable[[torch.nn.Module, Any, Any, list[Any]], torch.Tensor]


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Torch draws from `seed` in this block, which leaves the program's own draws alone."""
    own = getattr(torch.get_device_module(device), "default_generators", None)
    generator = own[device.index or 0] if own else torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)


class Module(torch.nn.Module):
    """A user's module on its device. All the workspaces of a network take turns with this one.

    Args:
        read: Runs `inner` on the dense features, the indices and the scaled images, which have
            their channels first. It gives a row of outputs for each observation.

    Attributes:
        flat: All its parameters are views of this, and their gradients of `flat_gradient`.
        frozen: The names of those `statistics` that are to stay as they are.
        loaded: The weights and their version that `flat` is a copy of, unless it `is_lent`: then
            it is stepped where it is.
    """

    def __init__(self, inner: torch.nn.Module, read: Reader, device: torch.device) -> None:
        super().__init__()
        self.inner, self.read, self.device = inner.to(device, torch.float32), read, device
        self.lock, self.width, self.memory_format = threading.RLock(), 0, torch.contiguous_format
        self.loaded: tuple[Any, int] | None = None
        self.is_lent, self.frozen = False, set[str]()
        self.eval()

    def forward(self, dense: Any, indices: Any, *images: Any) -> torch.Tensor:
        return self.read(self.inner, dense, indices, list(images))

    def settle(self, example: list[Any]) -> None:
        """Run it once, which finds its width, makes any lazy parameters and shows most mistakes."""
        with torch.no_grad():
            self.width = self(*example).shape[1]
        named = dict(self.inner.named_parameters())
        self.shapes = {name: tuple(one.shape) for name, one in named.items()}
        self.flat = torch.cat(
            [torch.zeros(0, device=self.device), *(one.detach().ravel() for one in named.values())]
        )
        self.flat_gradient = torch.zeros_like(self.flat)
        sizes = [one.numel() for one in named.values()]
        for one, values, gradient in zip(
            named.values(), self.flat.split(sizes), self.flat_gradient.split(sizes), strict=True
        ):
            one.data = values.view(one.shape)
            one.grad = gradient.view(one.shape)
        saved = self.inner.state_dict(keep_vars=True)
        self.has_statistics = any(name in saved for name, _ in self.inner.named_buffers())

    @property
    def statistics(self) -> dict[str, torch.Tensor]:
        """Its buffers that are saved, such as a batch norm's. A pass may replace any of them."""
        saved = self.inner.state_dict(keep_vars=True) if self.has_statistics else {}
        return (
            {name: one for name, one in self.inner.named_buffers() if name in saved}
            if saved
            else {}
        )


class TorchLayer(Layer):
    """It sees whole minibatches, and images cross to its device as they are stored.

    Args:
        scales: For each image that it reads: its shape, and its `PixelRange`.
        resets: Whether `initialise` may replace the module's own first weights.

    Attributes:
        result: The latest pass's outputs, while their graph is kept for `backward`.
        keeps: A gradient whose share stays on the device, or None.
        stored_pixels: All the images that rows are taken from, while they are on the device.
        draws: The seed of the latest pass in training, and how many passes have had it.
    """

    CHUNK = 2**12

    def __init__(self, module: Module, scales: list[Any], name: str, resets: bool) -> None:
        super().__init__(name=name)
        self.module, self.scales, self.resets, self.reads_features = module, scales, resets, True
        self.result: Any = None
        self.keeps: Gradient | None = None
        self.stored_pixels: Any = None
        self.draws = 0, 0
        self._range = functools.lru_cache(4)(
            lambda *both: torch.tensor(both, device=module.device)[..., None, None].unbind()
        )

    def fit(self, below: Any, dtype: Any) -> None:
        if not self.module.width:
            self.module.settle(self._tensors(below.layout.features(2, dtype), 2))
        self.width, self.public_shapes = self.module.width, dict(self.module.shapes)
        self.stored_shapes = [(padded(len(self.module.flat), dtype),)]

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        first = (stored[0].ctypes.data - self.weights.ctypes.data) // self.weights.itemsize
        self.span = slice(first, first + len(self.module.flat))

    def views(self, stored: list[np.ndarray]) -> Named:
        stops = np.cumsum([math.prod(shape) for shape in self.public_shapes.values()], dtype=int)
        return dict(zip(self.public_shapes, np.split(stored[0], stops), strict=False))

    def initialise(
        self, public: Named, rng: np.random.Generator, orthogonal: bool, gain: float
    ) -> None:
        """The module's own weights or, as in SB3, orthogonal ones for its usual layers."""
        for name, one in self.module.inner.named_parameters():
            public[name][...] = one.numpy(force=True)
        for place, part in self.module.inner.named_modules() if orthogonal and self.resets else ():
            is_usual = isinstance(part, torch.nn.Linear | torch.nn.Conv2d)
            if is_usual and f"{place}.weight" in public and part.weight.requires_grad:
                public.get(f"{place}.bias", np.zeros(0))[...] = 0
                super().initialise({"weight": public[f"{place}.weight"]}, rng, True, gain)

    def buffers(self) -> Named:
        return {
            self.name + name: one.numpy(force=True).copy()
            for name, one in self.module.statistics.items()
        }

    def take_buffers(self, arrays: Named) -> None:
        for name, one in self.module.statistics.items():
            one.copy_(torch.tensor(arrays[self.name + name]))

    def freeze_buffers(self, starts: tuple[str, ...]) -> None:
        self.module.frozen = {
            one for one in self.module.statistics if (self.name + one).startswith(starts)
        }

    def on_device(self, array: np.ndarray, dtype: Any = None) -> torch.Tensor:
        return torch.from_numpy(array).to(self.module.device, dtype, copy=True)

    def _tensors(self, features: Any, rows: int) -> list[Any]:
        layout, tensors = features.layout, list[Any]([None, None])
        if layout.dense:
            tensors[0] = self.on_device(features.dense[:rows, : layout.dense], torch.float32)
        if layout.categories:
            tensors[1] = self.on_device(features.indices[:rows])
        if self.stored_pixels is not None:
            pixels = self.stored_pixels[self.on_device(features.sources[:rows])]
        elif self.scales:
            pixels = torch.from_numpy(features.pixels[:rows]).to(self.module.device)
        for shape, scale in self.scales:
            image = pixels[:, scale.first :][:, : math.prod(shape)].view(rows, *shape)
            layout = self.module.memory_format
            image = image.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout, copy=True)
            zero_points, factors = self._range(
                *(tuple(one[: shape[2]].tolist()) for one in (scale.zero_points, scale.factors))
            )
            tensors.append(image.sub_(zero_points).mul_(factors))
        return tensors

    def load(self, training: bool) -> Module:
        """The module, with the network's weights and in this mode."""
        module, wanted = self.module, (weakref.ref(self.weights), int(self.version[0]))
        is_same = (
            module.loaded and module.loaded[0]() is self.weights and module.loaded[1] == wanted[1]
        )
        if not (is_same or module.is_lent):
            module.flat.copy_(torch.from_numpy(self.weights[self.span]))
            module.loaded = wanted
        if module.training != training:
            module.train(training)
        return module

    def _run(self, rows: int, keeps_graph: bool) -> torch.Tensor:
        seed = self.features.training * (rows > 1)  # Batch norm has no use for one row.
        module, inputs = self.load(bool(seed)), self._tensors(self.features, rows)
        self.draws = seed, self.draws[1] + 1 if seed == self.draws[0] else 0
        drawing = seeded(module.device, hash(self.draws)) if seed else contextlib.nullcontext()
        with torch.set_grad_enabled(keeps_graph), drawing:
            return module(*inputs)

    @in_python
    def forward(self, rows: int) -> None:
        with self.module.lock:
            self.result, module = None, self.module
            statistics = module.statistics if self.features.training else {}
            before = {name: one.clone() for name, one in statistics.items()}
            result = self._run(rows, bool(self.features.training))
            self.outputs[:rows, : self.width] = outputs = result.numpy(force=True)
            is_finite = np.isfinite(outputs).all()
            for name in before.keys() & module.frozen if is_finite else before:
                module.statistics[name].data.copy_(before[name])
            if not is_finite:
                raise Diverged(f"{type(module.inner).__name__} gave an infinity or a NaN")
            self.result = result if self.features.training else None

    @in_python
    def backward(self, rows: int, gradient: Gradient) -> None:
        module, result, self.result = self.module, self.result, None
        with module.lock:
            result = self._run(rows, True) if result is None else result
            if result.requires_grad and not gradient.unwanted:
                if not (gradient is self.keeps and gradient.elsewhere):
                    module.flat_gradient.zero_()
                result.backward(self.on_device(self.d_outputs[:rows, : self.width], result.dtype))
                if gradient is self.keeps:
                    gradient.elsewhere = (module.flat_gradient @ module.flat_gradient).item()
                else:
                    gradient.values[self.span] += module.flat_gradient.numpy(force=True)

    @in_python
    def jvp(self, rows: int, direction: Gradient) -> None:
        """The gradient is linear in `d_outputs`, so its own gradient by those gives the change."""
        attention = torch.nn.attention  # Its fused forms have no second derivative.
        with (
            self.module.lock,
            attention.sdpa_kernel(attention.SDPBackend.MATH),
            torch.enable_grad(),
        ):
            result, views = self._run(rows, True), self.views([direction.values[self.span]])
            learnt = {
                name: one for name, one in self.module.inner.named_parameters() if one.requires_grad
            }
            if result.requires_grad:
                slopes = torch.zeros_like(result, requires_grad=True)
                parts = torch.autograd.grad(
                    result, [*learnt.values()], slopes, create_graph=True, materialize_grads=True
                )
                along: Any = sum(
                    part.ravel() @ self.on_device(views[name], part.dtype)
                    for name, part in zip(learnt, parts, strict=True)
                )
                self.d_outputs[:rows, : self.width] += torch.autograd.grad(along, slopes)[0].numpy(
                    force=True
                )

    def as_onnx(self, names: list[str], opset: int) -> bytes:
        """`names` are those of the dense features, the indices and each image."""
        inputs = self._tensors(self.features.layout.features(2, np.float32), 2)
        names = [name for name, one in zip(names, inputs, strict=False) if one is not None]
        axes = {name: {0: "batch"} for name in [*names, "outputs"]}
        with (
            self.module.lock,
            warnings.catch_warnings(action="ignore"),
        ):
            options: Any = {"opset_version": opset, "dynamic_axes": axes, "dynamo": False}
            file: Any = io.BytesIO()
            module = self.load(False)
            torch.onnx.export(
                module, tuple(inputs), file, input_names=names, output_names=["outputs"], **options
            )
        return file.getvalue()
