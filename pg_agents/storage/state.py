"""A trainer as a header and arrays, and back."""

from typing import Any

from pg_agents import checks
from pg_agents.config.base import Sizes
from pg_agents.config.schedule import Asked, Line, through
from pg_agents.loop.history import History
from pg_agents.model.parameters import GROUPS, get_parameters, set_parameters
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations
from pg_agents.storage.migrations import Arrays, Header
from pg_agents.storage.schedules import table_of
from pg_agents.storage.spaces import describe_space, rebuild_space
from pg_agents.training.own_loop import OwnLoop
from pg_agents.training.trainer import Trainer


def describe(trainer: Trainer, sampled: bool) -> tuple[Header, Arrays]:
    """The header's settings are those in force, apart from the schedules.

    Args:
        sampled: Tabulate those that are functions. Otherwise their latest values stand in.
    """
    values = {name: getattr(trainer.in_force, name) for name in trainer.config.settings()}
    schedules = {name: one for name, one in values.items() if isinstance(one, Line | Asked)}
    tables = {name: table_of(one, sampled) for name, one in schedules.items()}
    arrays: Arrays = {"schedules": tables}
    generators = trainer.random.items()
    header: Header = {
        "settings": {name: value for name, value in values.items() if name not in tables},
        "automatic": trainer.config.left_open(),
        "n_envs": trainer.sizes.n_envs,
        "generators": {name: one.generator.bit_generator.state for name, one in generators},
    }
    if (model := trainer.built) is not None:
        bounds = arrays["spaces"] = {}
        header["observation_space"] = describe_space(model.observations.space, bounds)
        header["action_space"] = describe_space(model.actions.space, bounds)
        header["num_timesteps"], header["updates"] = trainer.counts.steps, trainer.count_updates()
        header["age"] = trainer.counts.age()
        arrays |= get_parameters(model) | {"history": {"episodes": trainer.counts.history.table()}}
        if isinstance(trainer.driver, OwnLoop) and not trainer.driver.broken:
            arrays |= trainer.driver.in_flight()
    return header, arrays


def saved_settings(header: Header, arrays: Arrays) -> dict[str, Any]:
    tables = arrays.get("schedules", {})
    return header["settings"] | {name: through(one.tolist()) for name, one in tables.items()}


def restore(trainer: Trainer, header: Header, arrays: Arrays) -> None:
    """`trainer` is new, and was given every saved setting."""
    for key, random in trainer.random.items():
        random.generator.bit_generator.state = header["generators"][key]
    if "observation_space" not in header:
        return trainer.configure(trainer.config.reopened(header["automatic"]))
    bounds = arrays.get("spaces", {})
    observations = Observations(rebuild_space(header["observation_space"], bounds))
    actions = Actions(rebuild_space(header["action_space"], bounds))
    sizes = Sizes(checks.whole(1)("n_envs", header["n_envs"]), actions.reals)
    trainer.configure(trainer.config.reopened(header["automatic"], sizes), sizes)
    trainer.build(observations, actions, initialise=False)
    # A mechanism of a user's own class is left out where the agent is loaded as one of ours.
    left_out = header["attributes"].keys() - trainer.model.parts.keys()
    scaling = arrays["scaling"].items()
    arrays["scaling"] = {key: one for key, one in scaling if key.split(".")[0] not in left_out}
    set_parameters(trainer.model, {group: arrays[group] for group in GROUPS}, True)
    episodes, history = arrays["history"]["episodes"], History()
    if episodes.shape[1:] != (3,):
        raise ValueError(f"its history has the shape {episodes.shape}, not three columns")
    history.extend(episodes)
    trainer.counts.restart(history, checks.whole(0)("num_timesteps", header["num_timesteps"]))
    trainer.counts.earlier_steps = checks.whole(0)("age", header["age"]) - trainer.counts.steps
    trainer.updates = checks.whole(0)("updates", header["updates"])
    if "step" in arrays and not trainer.missing_class:
        trainer.start_own_loop().restore_in_flight(arrays["step"], arrays.get("batch", {}))
