"""From a YAML file to a checked config, or to one message that points at the mistake."""

import difflib
import reprlib
import typing
from pathlib import Path
from typing import Any

import pydantic
from ruamel.yaml import YAML, YAMLError

from jscat.runs.config import Config, Section


class ConfigError(ValueError):
    """A mistake that stops the whole run before it starts."""


def read_config(path: Path) -> Config:
    try:
        text = path.read_bytes()
        document = YAML(typ="safe", pure=True).load(text)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    except (YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        hint = " The file has no-break spaces; YAML needs plain ones." * ("\u00a0".encode() in text)
        raise ConfigError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}.{hint}") from error
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: a config is a list of `key: value` lines, starting with `task:`.")
    try:
        return Config.model_validate(document)
    except pydantic.ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        line, keys = _find(YAML().load(text), first["loc"])
        raise ConfigError(f"{path}{f', line {line}' if line else ''}: {_explain(first, keys)}") from error


def _find(node: Any, location: tuple) -> tuple[int | None, list[str]]:
    """The line and the keys of a place in the document. Steps that shorthand left out are skipped."""
    line, keys = None, []
    for step in location:
        if isinstance(node, dict) and step in node:
            line = (node.lc.data.get(step) or [node.lc.line])[0] + 1  # type: ignore[attr-defined]
            keys.append(str(step))
            node = node[step]
        elif isinstance(node, list) and isinstance(step, int):
            line = node.lc.item(step)[0] + 1  # type: ignore[attr-defined]
            node = node[step]
    return line, keys


def _section(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section, typing.get_args(annotation))), None)


def _explain(problem: Any, keys: list[str]) -> str:
    name = ".".join(keys)
    if problem["type"] == "extra_forbidden":
        section: Any = Config
        for key in keys[:-1]:
            section = _section(section.model_fields[key].annotation)
        valid = list(section.model_fields)
        nearest = difflib.get_close_matches(keys[-1].lower(), valid, 1)
        hint = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys here are {', '.join(valid)}."
        return f"unknown key `{name}`. {hint}"
    if problem["type"] == "missing":
        return f"`{'.'.join([*keys, problem['loc'][-1]])}` is missing."
    if problem["type"] == "value_error":
        return f"{f'in `{name}`, ' if name else ''}{problem['ctx']['error']}."
    wanted = "should be a mapping of keys to values" if problem["type"] == "model_type" else problem["msg"]
    hint = " Put it in quotes if it is meant as text." * (
        problem["type"] == "string_type" and problem["input"] is not None
    )
    hint += " Write a number without quotes." * (
        problem["type"] in ("int_type", "float_type")
        and isinstance(problem["input"], str)
        and problem["input"][:1].isdigit()
    )
    return f"`{name}` {wanted.removeprefix('Input ')}, not {reprlib.repr(problem['input'])}.{hint}"
