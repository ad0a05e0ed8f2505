"""Tables of settings: read from TOML, changed by dotted keys, and checked."""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from model.errors import UserError, rejected_keys
from model.record import Record

Overrides = Mapping[str, Any]  # keys may be dotted, and values may be such tables in turn
Checked = TypeVar("Checked", bound=Record)
BY_CLASS = {("data", "groups"), ("answers", "catch")}  # their keys are class names, which may hold a dot


class WholeTable(dict[str, Any]):
    """A table of settings that replaces the existing table. A plain one is merged into it, key by key."""


def parse_overrides(words: Iterable[str] | None) -> Overrides:
    """Parse the `KEY=VALUE` of each `--set`. A value is TOML, or else a bare word."""
    settings = {}
    for text in words or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise UserError(f"--set takes KEY=VALUE, not '{text}'")
        try:
            parsed = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            parsed = value  # a bare word, whose quotes the shell would have taken
        settings[key] = WholeTable(parsed) if isinstance(parsed, dict) else parsed
    return settings


def resolve(kind: type[Checked], name: str, table: Overrides, *changes: Overrides) -> Checked:
    """Apply each of the `changes` to a table in turn, and check the result as a record of this `kind`."""
    tree = json.loads(_as_json(table))
    for (*sections, leaf), value in (found for settings in changes for found in _leaves(settings)):
        branch = tree
        for section in sections:
            if not isinstance(branch := branch.setdefault(section, {}), dict):
                raise UserError(f"recipe {name}: {'.'.join([*sections, leaf])}: unknown key")
        branch[leaf] = json.loads(_as_json(value))
    _inherit(tree)
    try:
        # Strict JSON takes a list for a tuple and 1 for 1.0, but not `true` for a number.
        return kind.model_validate_json(json.dumps(tree), strict=True)
    except ValidationError as error:
        reasons = rejected_keys(error).replace("network.resnet.", "network.").replace("network.stack.", "network.")
        raise UserError(f"recipe {name}: {reasons}") from error


def _leaves(settings: Overrides, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value of nested or dotted settings, with its path of keys."""
    for key, value in settings.items():
        path, rest = above, str(key)
        while "." in rest and path not in BY_CLASS:
            section, rest = rest.split(".", 1)
            path += (section,)
        path += (rest,)
        if isinstance(value, Mapping) and not isinstance(value, WholeTable) and (value or path not in BY_CLASS):
            yield from _leaves(value, path)
        else:
            yield path, value


def _as_json(value: Any) -> str:
    """Write a value as JSON. NumPy's numbers and arrays become Python's, and a path becomes its text."""
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


def _inherit(tree: dict[str, Any]) -> None:
    """Fill the polish's tables from the main ones, so that `augmentation.flip = false` holds throughout."""
    for key in "augmentation", "loss":
        match tree.get(key), tree.get("polish"):
            case dict(main), dict(polish) if isinstance(polish.get(key), dict):
                polish[key] = main | polish[key]


def read_toml(name: str, built_in: Path, noun: str) -> dict[str, Any]:
    """Read a built-in TOML file by its name, or any other by its path. `noun` names it in messages."""
    known = {path.stem: path for path in sorted(built_in.glob("*.toml"))}
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"no {noun} '{name}'; give a TOML file or one of {', '.join(known)}")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{noun} {name} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{noun} {name} is not valid TOML: {error}") from error
    if not table:
        raise UserError(f"{noun} {name} is empty")
    return table


def flatten(tree: Overrides) -> dict[str, Any]:
    """List every value under its dotted key."""
    return {".".join(path): value for path, value in _leaves(tree)}
