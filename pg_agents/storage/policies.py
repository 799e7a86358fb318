"""`policy` and `policy_kwargs` in a checkpoint, which holds no code."""

from collections.abc import Mapping
from typing import Any

from pg_agents.layers import Spec
from pg_agents.storage.migrations import Arrays, Header
from pg_agents.storage.values import decode, encode

USERS_OWN = "encoder", "module_kwargs", "features_extractor_class", "features_extractor_kwargs"


def set_aside(header: Header, arrays: Arrays) -> None:
    """Make plain data of the header's settings. What cannot be is named in "supplied"."""
    settings, values, supplied = header["settings"], arrays.setdefault("values", {}), {}
    options = settings["policy_kwargs"] = dict(settings["policy_kwargs"])
    if not isinstance(settings["policy"], str):
        settings["policy"] = supplied["policy"] = settings["policy"].__name__
    for key in options.keys() & USERS_OWN:
        try:
            options[key] = encode(_as_data(options[key]), values)
        except (TypeError, RecursionError):
            supplied[key] = getattr(options.pop(key), "__name__", "{...}")
    header["supplied"] = supplied


def _as_data(value: Any) -> Any:
    if isinstance(value, Spec):
        return _as_data(value.as_data())
    if type(value) is dict:
        return {key: _as_data(one) for key, one in value.items()}
    return [*map(_as_data, value)] if type(value) is list else value


def put_back(header: Header, arrays: Arrays, overrides: dict[str, Any]) -> None:
    """The reverse. It takes what was set aside out of `overrides`."""
    settings, supplied = header["settings"], header.get("supplied", {})
    options, given = settings["policy_kwargs"], overrides.get("policy_kwargs")
    for key in options.keys() & USERS_OWN:
        options[key] = decode(options[key], arrays.get("values", {}))
    given = dict(given) if isinstance(given, Mapping) else {}
    if missing := supplied.keys() - given.keys() - (overrides.keys() & {"policy"}):
        keys = ", ".join(f"{key!r}: {supplied[key]!s:.100}" for key in sorted(missing - {"policy"}))
        keywords = [f"policy={supplied['policy']!s:.100}"] if "policy" in missing else []
        keywords += [f"policy_kwargs={{{keys}}}"] if keys else []
        raise ValueError(f"a checkpoint holds no code, so pass {' and '.join(keywords)} to load")
    if "policy" in supplied:
        settings["policy"] = overrides.pop("policy")
    if supplied and given:
        options |= {key: given.pop(key) for key in given.keys() & USERS_OWN}
        overrides["policy_kwargs"] = given
