"""Layers to list in ``policy_kwargs={"encoder": [...]}``.

An encoder sees the observation in its own shape, with features last. These objects only describe
layers, so one list can serve any number of agents.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pg_agents import checks
from pg_agents.nn import dense, layer_norm, pooling
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.chain import Chain
from pg_agents.nn.convolution import Convolution
from pg_agents.nn.joining import Add, Fork

__all__ = ["Activation", "Conv1d", "Conv2d", "Dense", "LayerNorm", "Pool", "Residual"]

MAX_LAYERS = 100


@dataclass
class Spec:
    """Its arguments are checked by their names, as `_CHECKS` says."""

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            setattr(self, name, _CHECKS[name](f"the {name} of {type(self).__name__}", value))

    def add_to(self, chain: Chain, name: str) -> None:
        """`name` starts the names of its weights."""
        raise NotImplementedError

    def as_data(self) -> dict[str, Any]:
        """For checkpoints and the command line, where it stands for this layer."""
        return {"layer": type(self).__name__, **vars(self)}


@dataclass
class Dense(Spec):
    """On the last axis, so the rows of a 2-D input share its weights."""

    width: int

    def add_to(self, chain: Chain, name: str) -> None:
        chain.add(dense.Dense(self.width, name))


@dataclass
class LayerNorm(Spec):
    """On the last axis. It has no weights of its own."""

    def add_to(self, chain: Chain, name: str) -> None:
        chain.add(layer_norm.LayerNorm())


@dataclass
class Activation(Spec):
    """Any name that `activation_fn` takes."""

    name: str

    def add_to(self, chain: Chain, name: str) -> None:
        if self.name == "relu" and isinstance(chain[-1], Convolution):
            chain[-1].relu = True
        else:
            chain.add(ACTIVATIONS[self.name]())


@dataclass
class Conv1d(Spec):
    """Along the rows, with no padding."""

    channels: int
    kernel: int | Sequence[int]
    stride: int | Sequence[int] = 1

    AXES = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sizes(self.kernel), self._sizes(self.stride)

    def _sizes(self, given: Any) -> tuple[int, ...]:
        if isinstance(given, list) and len(given) != self.AXES:
            raise ValueError(f"{self} takes one size, or one for each of its {self.AXES} axes")
        return tuple(given) if isinstance(given, list) else (given,) * self.AXES

    def add_to(self, chain: Chain, name: str) -> None:
        kernel, stride = self._sizes(self.kernel), self._sizes(self.stride)
        chain.add(Convolution(self.channels, kernel, stride, name))


@dataclass
class Conv2d(Conv1d):
    """Over an image, with no padding. The kernel and the stride may be pairs."""

    AXES = 2


@dataclass
class Pool(Spec):
    """The "mean" or the "max" of each feature, over the rows or over an image's pixels."""

    kind: str

    def add_to(self, chain: Chain, name: str) -> None:
        chain.add(pooling.Pool(self.kind))


@dataclass
class Residual(Spec):
    """Adds its input to the output of its layers."""

    layers: Sequence[Spec]

    def add_to(self, chain: Chain, name: str) -> None:
        chain.add(fork := Fork())
        add_all(self.layers, chain, name)
        chain.add(Add(fork))


def add_all(specs: Sequence[Spec], chain: Chain, name: str) -> None:
    for index, spec in enumerate(specs):
        shape = chain.shape
        try:
            spec.add_to(chain, f"{name}{index}.")
        except ValueError as error:
            raise ValueError(f"{spec} gets the shape {shape}, but needs {error}") from None


def check_list(name: str, value: Any) -> list[Spec]:
    if not isinstance(value, list | tuple) or len(value) > MAX_LAYERS:
        raise ValueError(
            f"{name} should be a list of up to {MAX_LAYERS} layers, not {value!r:.200}"
        )
    return [_check_layer(name, one) for one in value]


def _check_layer(name: str, value: Any) -> Spec:
    if isinstance(value, Mapping) and value.get("layer") in __all__:
        return globals()[value["layer"]](**{key: value[key] for key in value.keys() - {"layer"}})
    if not isinstance(value, Spec):
        raise ValueError(
            f"{name} takes layers of pg_agents.layers, such as Dense(32), not {value!r:.200}. A "
            "torch module goes in features_extractor_class"
        )
    return dataclasses.replace(value)


def _check_sizes(name: str, value: Any) -> int | list[int]:
    check = checks.whole(1)
    return (
        [check(name, one) for one in value]
        if isinstance(value, list | tuple)
        else check(name, value)
    )


_CHECKS: dict[str, checks.Check] = {
    "width": checks.whole(1),
    "channels": checks.whole(1),
    "kernel": _check_sizes,
    "stride": _check_sizes,
    "name": checks.one_of(*ACTIVATIONS),
    "kind": checks.one_of("mean", "max"),
    "layers": check_list,
}
