"""The settings that every agent has. Each algorithm's config adds its own."""

import copy
import dataclasses
import functools
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_type_hints

from pg_agents import checks
from pg_agents.adapt.annealing import Annealing
from pg_agents.adapt.correlated_noise import CorrelatedNoise
from pg_agents.adapt.fading_entropy import FadingEntropy
from pg_agents.adapt.mechanism import Mechanism
from pg_agents.adapt.pull_back import PullBack
from pg_agents.config import kinds
from pg_agents.config.kinds import Automatic, Fixed
from pg_agents.config.schedule import Asked, DefaultRate
from pg_agents.jit.part import Part
from pg_agents.nn.network import CHUNK
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.spaces.actions import Actions

LINEAR_RATE_FACTOR = 10  # A linear model has few weights, so each must move further.


class Sizes(NamedTuple):
    """What automatic settings may depend on. An action has `reals` real numbers."""

    n_envs: int = 1
    reals: int = 0


class Setting(NamedTuple):
    check: checks.Check
    fixed: bool
    automatic: bool
    mechanism: type[Mechanism] | None


@dataclass
class Config:
    """An agent's keywords, each written once with its type, its check and its default.

    A keyword that is annotated with a `Mechanism` is that one's strength.
    A config holds them as they were given. `in_force` fills in the automatic ones.
    """

    ONE_OBJECTIVE: ClassVar[bool] = False  # The policy and the critic ascend one sum, on rollouts.
    CRITIC_READS_ACTION: ClassVar[bool] = False  # It does so where actions are real numbers.
    CHUNK: ClassVar[int] = CHUNK
    SETTLING_STEPS: ClassVar[int] = 300_000
    POLICY_KWARGS: ClassVar[dict[str, Any]] = {
        "net_arch": {"pi": [64, 64], "vf": [64, 64]},
        "activation_fn": "leaky_relu",
        "layer_norm": True,
        "distribution": None,
        "log_std_init": -0.5,
        "ortho_init": True,
        "state_dependent_std": False,
        "min_std": 0.001,
        "bias": True,
        "zero_init": False,
        "normalize_images": False,
        "sparse_updates": True,
        "conv": None,
        "channels": None,
        "features_dim": 128,
        "share_features_extractor": False,
        "lstm_hidden_size": 64,
        "n_lstm_layers": 1,
        "shared_lstm": False,
        "enable_critic_lstm": True,
    }

    policy: Fixed[kinds.PolicyName] = "MlpPolicy"
    env: InitVar[Any] = None  # The agent's, but it has its place among the keywords.
    learning_rate: kinds.Scheduled = DefaultRate(1e-3)
    _: KW_ONLY
    critic_learning_rate: kinds.MaybeScheduled = None  # None follows `learning_rate`.
    gamma: kinds.Share = 0.997
    policy_kwargs: Fixed[kinds.PolicyKwargs] = None
    frozen: kinds.Names = ()
    use_masks: Fixed[kinds.Flag] = False
    normalize: Fixed[kinds.Flag] = True
    settling_steps: Annotated[Automatic[kinds.CountOrZero], Annealing] = None
    fading_entropy: Annotated[kinds.Weight, FadingEntropy] = 0.1
    pull_back: Annotated[kinds.Weight, PullBack] = 1.0
    noise_correlation: Annotated[Automatic[kinds.Share], CorrelatedNoise] = None
    correlated_steps: kinds.CountOrZero = 20_000
    std_rate_factor: kinds.Weight = 3.0
    dtype: Fixed[kinds.Precision] = "float32"
    seed: kinds.Seed = None
    n_threads: kinds.Threads = "auto"
    verbose: kinds.Level = 0
    stats_window_size: kinds.Count = 100
    tensorboard_log: kinds.Folder = None
    device: kinds.Device = "auto"

    def __post_init__(self, env: Any) -> None:
        for name, setting in self.settings().items():
            setattr(self, name, setting.check(name, getattr(self, name)))
        self.policy_kwargs = self.default_policy_kwargs() | dict(self.policy_kwargs)
        self._check_policy(self.policy_kwargs)
        self.check_together()

    @property
    def linear(self) -> bool:
        return self.policy in ("LinearPolicy", "LogisticPolicy")

    @property
    def recurrent(self) -> bool:
        return self.named("Lstm")

    def named(self, kind: str) -> bool:
        """Whether the policy is one of ours, with `kind` in its name."""
        return isinstance(self.policy, str) and kind in self.policy

    @property
    def torch_class(self) -> Any:
        """The user's class, of the whole policy or of its extractor, or None."""
        whole = not isinstance(self.policy, str)
        return self.policy if whole else self.policy_kwargs.get("features_extractor_class")

    @property
    def uses_torch(self) -> bool:
        on_device = self.device not in ("auto", "cpu")
        return bool(
            self.torch_class or (on_device and (self.named("Cnn") or self.policy_kwargs["conv"]))
        )

    def default_policy_kwargs(self) -> dict[str, Any]:
        options = dict(self.POLICY_KWARGS)
        nature = self.torch_class is None or self.torch_class.__name__ == "NatureCNN"
        if self.linear or (self.named("Cnn") and nature):
            options["net_arch"] = {"pi": [], "vf": []}
        elif self.named("Set") or self.named("Sequence"):
            options["net_arch"] = {"pi": [32], "vf": [64]}
        options["state_dependent_std"] &= isinstance(self.policy, str)
        return options | {"share_features_extractor": self.ONE_OBJECTIVE}

    def _check_policy(self, options: Any) -> None:
        if self.linear and (any(options["net_arch"].values()) or options["conv"]):
            raise ValueError(f"{self.policy} has no hidden layers: net_arch needs 'MlpPolicy'")
        whole = not isinstance(self.policy, str)
        extractor, by_row = (
            "features_extractor_class" in options,
            self.named("Set") or self.named("Sequence"),
        )
        readers = {"a torch module as the policy": whole, "features_extractor_class": extractor}
        readers[str(self.policy) if by_row else "encoder"] = by_row or bool(options.get("encoder"))
        if len(chosen := [name for name, given in readers.items() if given]) > 1:
            raise ValueError(f"{chosen[0]} and {chosen[1]} are alternatives: choose one")
        if "n_critics" in options.keys() - self.POLICY_KWARGS.keys():
            raise ValueError("n_critics is for SAC")
        if "module_kwargs" in options and not whole:
            raise ValueError(f"module_kwargs needs a torch module as the policy, not {self.policy}")
        if whole and options["state_dependent_std"]:
            raise ValueError(
                "state_dependent_std needs an extractor: a whole module gives only means"
            )
        if self.recurrent and not self.ONE_OBJECTIVE:
            raise ValueError(f"{self.policy} needs PPO or A2C, which learn through time")
        if options["shared_lstm"] and options["enable_critic_lstm"]:
            raise ValueError("shared_lstm needs enable_critic_lstm=False: the critic has one LSTM")
        if not self.recurrent:
            for name in "lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm":
                if options[name] != self.POLICY_KWARGS[name]:
                    raise ValueError(f"{name} needs a policy with an LSTM, not {self.policy}")

    def check_together(self) -> None:
        """Refuse settings that contradict each other, or that would do nothing."""

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        """The values of the automatic settings, for those that were left at None."""
        # Many joints that each keep moving one way only throw a robot over.
        correlation = 0.9 if sizes.reals <= 2 else 0.0
        return {"settling_steps": self.SETTLING_STEPS, "noise_correlation": correlation}

    def rate_factor(self, sizes: Sizes) -> float:
        """What the default rates are multiplied by."""
        return LINEAR_RATE_FACTOR if self.linear else 1.0

    def step_rule(self) -> PlainAscent:
        """A new rule for one network."""
        raise NotImplementedError

    def networks(self, actions: Actions) -> dict[str, int]:
        """The number of outputs of each network besides the policy. A "critic" gives v or q."""
        return {"critic": 1}

    def distribution(self, actions: Actions) -> str | None:
        """The name of the policy's distribution, or None for the usual one."""
        return "logistic" if self.policy == "LogisticPolicy" else self.policy_kwargs["distribution"]

    def parts(self, model: Any) -> dict[str, Part]:
        """What else the algorithm learns or keeps, by name."""
        return {}

    def in_force(self, sizes: Sizes) -> Self:
        """A copy in which nothing is left to choose."""
        result = copy.copy(self)
        for name, value in self.choose(sizes).items():
            if getattr(self, name) is None:
                setattr(result, name, value)
        for name in "learning_rate", "critic_learning_rate":
            if isinstance(rate := getattr(self, name), DefaultRate):
                setattr(result, name, self.rate_factor(sizes) * float(rate))
        return result

    def left_open(self) -> list[str]:
        """The automatic settings that `in_force` decides."""
        return [
            name
            for name, one in self.settings().items()
            if one.automatic and getattr(self, name) is None
        ]

    def changed(self, name: str, value: Any) -> Self:
        """A copy with one setting changed."""
        setting, result = self.settings()[name], copy.copy(self)
        value = setting.check(name, value)
        if setting.fixed:
            old = getattr(self.in_force(Sizes()), name)
            if name == "policy_kwargs":
                key = next((key for key in value if value[key] != old.get(key)), "bias")
                name, old, value = f"{name}[{key!r}]", old.get(key), (old | value)[key]
            if value != old:
                raise ValueError(
                    f"{name} is fixed when an agent is made: it is {old!r}, and cannot become "
                    f"{value!r}"
                )
            return self
        setattr(result, name, value)
        result.check_together()
        if result.device != self.device and (self.uses_torch or result.uses_torch):
            raise ValueError(
                f"this agent is on device={self.device!r}: load(path, device=) moves it"
            )
        return result

    def reopened(self, names: list[str], sizes: Sizes | None = None) -> Self:
        """A copy with these automatic settings at None again, if that changes none for `sizes`."""
        result, chosen = copy.copy(self), self.choose(sizes or Sizes())
        for name in chosen.keys() & names:
            if sizes is None or chosen[name] == getattr(self, name):
                setattr(result, name, None)
        return result

    def shown(self) -> dict[str, Any]:
        """Each setting as the agent's attribute gives it."""
        values = {name: getattr(self, name) for name in self.settings()}
        functions = {name: one.function for name, one in values.items() if isinstance(one, Asked)}
        return (
            values
            | functions
            | copy.deepcopy({name: values[name] for name in ("policy_kwargs", "frozen")})
        )

    @classmethod
    @functools.cache
    def settings(cls) -> dict[str, Setting]:
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: _setting(hints[field.name]) for field in dataclasses.fields(cls)}

    @classmethod
    @functools.cache
    def mechanisms(cls) -> dict[type[Mechanism], str]:
        """The keyword of each."""
        return {one.mechanism: name for name, one in cls.settings().items() if one.mechanism}


def _setting(hint: Any) -> Setting:
    notes = getattr(hint, "__metadata__", ())
    if automatic := kinds.AUTOMATIC in notes:
        notes += getattr(hint.__origin__.__args__[0], "__metadata__", ())
    mechanism = next((note for note in notes if isinstance(note, type)), None)
    functions = (note for note in notes if callable(note) and note is not mechanism)
    check = next(functions, lambda name, value: value)
    check = checks.optional(check) if automatic else check
    return Setting(check, kinds.FIXED in notes, automatic, mechanism)
