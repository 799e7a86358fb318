"""An agent's settings: resolving, checking and changing them."""

import functools
import inspect
from typing import Any, ClassVar

from pg_agents import checks
from pg_agents.checks import Setting
from pg_agents.jit.struct import Struct
from pg_agents.rollout.schedule import Schedule

LINEAR_RATE_FACTOR = 10  # A linear model has few weights, so each must move further.


class Configurable:
    """The settings that every agent has. Each subclass declares its own beside them."""

    POLICY_KWARGS: ClassVar[dict[str, Any]] = {
        "net_arch": {"pi": [64, 64], "vf": [64, 64]},
        "activation_fn": "tanh",
        "log_std_init": -0.5,
        "ortho_init": True,
        "state_dependent_std": False,
        "min_std": 0.02,
        "bias": True,
        "zero_init": False,
        "normalize_images": False,
        "sparse_updates": True,
    }

    policy = Setting("MlpPolicy", checks.policy_name, fixed=True)
    gamma = Setting(0.99, checks.number(0, 1))
    policy_kwargs = Setting(None, checks.policy_kwargs, fixed=True)
    normalize = Setting(True, checks.flag, fixed=True)
    noise_correlation = Setting(0.0, checks.number(0, 1))
    correlated_steps = Setting(30_000, checks.whole(0))
    std_rate_factor = Setting(20.0, checks.number(0))
    dtype = Setting("float32", checks.one_of("float32", "float64"), fixed=True)
    seed = Setting(None, checks.optional(checks.whole(0, 2**128)))
    verbose = Setting(
        0,
        lambda name, value: checks.whole(0)(name, int(value) if isinstance(value, bool) else value),
    )
    stats_window_size = Setting(100, checks.whole(1))
    tensorboard_log = Setting(None, checks.optional(checks.folder))
    device = Setting("auto", checks.one_of("auto", "cpu"))

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("pg_agents."):
            cls.__signature__ = _signature(cls.declared_settings())  # type: ignore[attr-defined]
        else:
            cls.__signature__ = None  # type: ignore[attr-defined]

    @classmethod
    @functools.cache
    def declared_settings(cls) -> dict[str, Setting]:
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        return {name: member for name, member in members if isinstance(member, Setting)}

    def __init__(self, given: dict[str, Any]) -> None:
        declared = self.declared_settings()
        checks.refuse_unknown(given, declared, type(self).__name__)
        self._settings = values = {
            name: setting.check(name, given.get(name, setting.default))
            for name, setting in declared.items()
        }
        options = values["policy_kwargs"]
        linear = values["policy"] != "MlpPolicy"
        if linear:
            if any(options.get("net_arch", {}).values()):
                raise ValueError(
                    f"{values['policy']} has no hidden layers: net_arch needs 'MlpPolicy'"
                )
            options["net_arch"] = {"pi": [], "vf": []}
        values["policy_kwargs"] = self.POLICY_KWARGS | options
        for name in "learning_rate", "critic_learning_rate":
            if name not in given and isinstance(values[name], Schedule):
                values[name] = Schedule(values[name].table * (LINEAR_RATE_FACTOR if linear else 1))
                if (
                    "learning_rate" in given
                ):  # The critic's default decays only beside the policy's.
                    values[name] = values[name](1.0)
        self._check_together(values, set(given))

    def _check_together(self, values: dict[str, Any], given: set[str]) -> None:
        """Refuse settings that contradict each other, or that would do nothing."""

    def _change_setting(self, name: str, value: Any) -> None:
        setting = self.declared_settings()[name]
        value = setting.check(name, value)
        if name == "policy_kwargs":
            value = self._settings[name] | value
        if setting.fixed and value != self._settings[name]:
            old = self._settings[name]
            if name == "policy_kwargs":
                key = next(key for key in value if value[key] != old[key])
                name, old, value = f"{name}[{key!r}]", old[key], value[key]
            raise ValueError(
                f"{name} is fixed when an agent is made: it is {old!r}, and cannot become {value!r}"
            )
        self._check_together(self._settings | {name: value}, {name})
        self._settings[name] = value

    def _copy_settings_into(self, struct: Struct) -> None:
        """Set each field of `struct`, and of its actor or network, that is named like a setting."""
        for name, setting in self.declared_settings().items():
            if name in struct._fields and name != "policy":
                setattr(struct, name, setting.to_field(self._settings[name], struct))
        for part in struct._fields.keys() & {"actor", "network"}:
            self._copy_settings_into(getattr(struct, part))


def _signature(declared: dict[str, Setting]) -> inspect.Signature:
    """What ``help`` shows for a constructor that takes ``**settings``."""
    parameter = inspect.Parameter
    first = [("policy", "MlpPolicy"), ("env", None)]
    rest = [(name, setting.default) for name, setting in declared.items() if name != "policy"]
    return inspect.Signature(
        [
            parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=default)
            for name, default in first
        ]
        + [parameter(name, parameter.KEYWORD_ONLY, default=default) for name, default in rest]
    )
