"""Networks that start with a torch module: the user's own, or our convolutions on a GPU."""

import copy
import functools
import inspect
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from pg_agents.model.encoders import Encoders
from pg_agents.model.networks import Blueprint
from pg_agents.nn.chain import Chain, join
from pg_agents.nn.inputs import GAP, Gather
from pg_agents.nn.joining import Insert, Tap
from pg_agents.nn.layer import Layer
from pg_agents.nn.layer_norm import EPSILON
from pg_agents.nn.torch_layer import Module, Reader, TorchLayer, seeded
from pg_agents.spaces.actions import Actions, count_values, is_categorical
from pg_agents.spaces.observations import Leaf
from pg_agents.spaces.trees import nest


class TorchBlueprint(Blueprint):
    """Makes each module once, and a new layer around it for each workspace."""

    def __init__(self, encoders: Encoders, actions: Actions) -> None:
        super().__init__(encoders, actions)
        self.observations, self.kind = encoders.observations, self.config.torch_class
        automatic = "cuda" if torch.cuda.is_available() else "cpu"
        name = automatic if self.config.device == "auto" else self.config.device
        self.device, self.modules = torch.zeros(0, device=name).device, dict[str, Module]()
        self.is_whole, self.has_device = self.kind is self.config.policy, name != "cpu"
        if self.kind is None:
            encoders.image = self._convolutions  # type: ignore[method-assign]
        elif self.is_whole and self.options["share_features_extractor"] > self.config.ONE_OBJECTIVE:
            raise ValueError(
                "only PPO and A2C can share a module between the policy and the critic"
            )

    def _layer(self, name: str, make: Callable[[], Any], read: Reader, leaves: list[Leaf]) -> Chain:
        found = [self.encoders.images.get(leaf.path) for leaf in leaves]
        scales = [(image.order.shape, scale) for image, scale in filter(None, found)]
        seeds = np.random.SeedSequence(self.config.seed, spawn_key=[zlib.crc32(name.encode())])
        with seeded(torch.device("cpu"), int(seeds.generate_state(1)[0])):
            if name not in self.modules:
                self.modules[name] = Module(make(), read, self.device)
            layer = TorchLayer(self.modules[name], scales, name, resets=not self.is_whole)
            return Chain(self.layout, layer)

    def trunk(self, name: str) -> Chain:
        action = self.action_places(name)
        if self.kind is None or (self.is_whole and action.size):  # A module gives no q(s, a).
            return super().trunk(name)
        if self.is_whole:
            return self._whole(name)
        chain = self._layer(
            self.extractor_name(name), self._extractor, self._extract, self.observations.leaves
        )
        return join(self.layout, [chain, action] if action.size else [chain])

    def heads(self, trunk: Chain, names: list[str], outputs: int) -> list[Layer]:
        """A whole module has its own. The critic takes its value or, for q, its outputs."""
        if not (self.is_whole and any(isinstance(one, TorchLayer | Tap) for one in trunk)):
            return super().heads(trunk, names, outputs)
        of_actions, width = names == ["policy"] or outputs > 1, trunk.shape[0] - 1
        if of_actions and width != outputs:
            raise ValueError(
                f"{self.kind.__name__} gives {width} outputs for each observation, and the policy "
                f"over {self.actions.space} needs {outputs}"
            )
        layers: list[Layer] = [vector := Gather(np.full(outputs * len(names), GAP))]
        for index, name in enumerate(names):
            places = np.full(width + 1, GAP)
            places[np.s_[:width] if of_actions else np.s_[width:]] = index * outputs + np.arange(
                outputs
            )
            layers += [*(self._whole(name) if index else trunk), Insert(vector, places)]
        return layers

    def _whole(self, name: str) -> Chain:
        given = self.observations.space, self.actions.space
        make = functools.partial(self._construct, given, "module_kwargs")
        return self._layer(
            "" if name == "policy" else f"{name}.", make, self._call, self.observations.leaves
        )

    def _construct(self, arguments: tuple[Any, ...], key: str, **more: Any) -> torch.nn.Module:
        """From copies, since each network must own what it trains."""
        return self.kind(*arguments, **more | copy.deepcopy(self.options.get(key, {})))

    def _call(self, module: Any, *given: Any) -> torch.Tensor:
        result, rows = module(self._observation(False, *given)), _rows(*given)
        if not (
            isinstance(result, tuple | list) and [*map(torch.is_tensor, result)] == [True, True]
        ):
            raise ValueError(f"{self.kind.__name__} should return two tensors, (outputs, value)")
        outputs, value = result
        if outputs.shape[:1] != (rows,) or value.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"{self.kind.__name__} should give a row of outputs and one value for each of "
                f"{rows} observations, not the shapes {(*outputs.shape,)} and {(*value.shape,)}"
            )
        return torch.cat([outputs.reshape(rows, -1), value.reshape(rows, 1)], dim=1).float()

    def _extractor(self) -> torch.nn.Module:
        """It gets the space that SB3 would give it, whose images have their channels first."""
        parts = (
            spaces.Box(
                0,
                255,
                np.roll(self.encoders.images[leaf.path][0].order.shape, 1).tolist(),
                np.uint8,
            )
            if leaf.path in self.encoders.images
            else leaf.space
            for leaf in self.observations.leaves
        )
        space = _rebuilt(self.observations.space, parts)
        takes_flag = "normalized_image" in inspect.signature(self.kind).parameters
        flag = (
            {"normalized_image": True}
            if takes_flag and not self.options["normalize_images"]
            else {}
        )
        return self._construct((space,), "features_extractor_kwargs", **flag)

    def _extract(self, module: Any, *given: Any) -> torch.Tensor:
        features = module(self._observation(True, *given))
        shape = _rows(*given), getattr(module, "features_dim", features.shape[-1])
        if features.shape != shape:
            raise ValueError(
                f"{self.kind.__name__} should give the shape {shape}, from its batch and its "
                f"features_dim, not {tuple(features.shape)}"
            )
        return features.float()

    def _observation(self, as_in_sb3: bool, dense: Any, indices: Any, images: list[Any]) -> Any:
        """SB3's extractors take discrete parts as one-hot vectors."""
        layout, scaler, parts = self.layout, self.observations, []
        waiting = iter(images)
        for leaf in self.observations.leaves:
            if leaf.path in self.encoders.images:
                image, order = next(waiting), self.encoders.images[leaf.path][0].order
                is_last = order.shape == leaf.space.shape and order.flat[-2] == order.size - 2
                parts.append(
                    image.permute(0, 2, 3, 1).contiguous() if is_last and not as_in_sb3 else image
                )
            elif is_categorical(leaf.space):
                at = slice(leaf.columns.start - layout.dense, leaf.columns.stop - layout.dense)
                offsets = (np.cumsum(layout.sizes) - layout.sizes)[at]
                if as_in_sb3:
                    ones = indices[:, at, None] == indices.new_tensor(
                        offsets[0] + np.arange(count_values(leaf.space))
                    )
                    parts.append(ones.float().sum(dim=1))
                else:
                    values = indices[:, at] + indices.new_tensor(scaler.starts[at] - offsets)
                    parts.append(values.float().reshape(-1, *leaf.space.shape))
            else:
                parts.append(dense[:, leaf.columns].reshape(-1, *leaf.space.shape).contiguous())
        return nest(self.observations.space, iter(parts))

    def _convolutions(self, leaf: Leaf, name: str) -> Chain:
        """What `Encoders.image` would build, with the same weights under the same names."""
        own = Encoders.image(self.encoders, leaf, name)  # It refuses what does not fit.
        fan_in, width = (
            own[-1 - self.options["layer_norm"] - 1].public_shapes["weight"][1],
            own.shape[0],
        )

        def make() -> torch.nn.Module:
            nn, channels, cnn = torch.nn, own[0].width, list[Any]()
            for outputs, kernel, stride in self.encoders.convolutions(leaf):
                cnn += nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)
                channels = outputs
            norm = [nn.LayerNorm(width, EPSILON, False)] * self.options["layer_norm"]
            linear = nn.Sequential(nn.Linear(fan_in, width), *norm, nn.ReLU())
            return nn.ModuleDict({"cnn": nn.Sequential(*cnn, nn.Flatten()), "linear": linear})

        def read(net: Any, dense: Any, indices: Any, images: list[Any]) -> torch.Tensor:
            return net.linear(net.cnn(images[0]))

        chain = self._layer(name, make, read, [leaf])
        self.modules[name].memory_format = torch.channels_last  # As the images are stored.
        return chain


def _rows(dense: Any, indices: Any, images: list[Any]) -> Any:
    return next(one for one in (dense, indices, *images) if one is not None).shape[0]


def _rebuilt(space: Any, leaves: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _rebuilt(part, leaves)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_rebuilt(part, leaves) for part in space.spaces])
    return next(leaves)
