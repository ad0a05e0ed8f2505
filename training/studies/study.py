"""A study: a base recipe, and pairs of runs that differ in one setting."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from model.errors import UserError, rejected_keys
from model.record import Record
from training import recipe as recipes
from training.overrides import flatten, read_toml, resolve
from training.recipe import Recipe

BUILT_IN = recipes.BUILT_IN / "studies"


class PairSpec(Record):
    """One comparison, as written: the settings that switch a technique on, and those that switch it off."""

    name: str
    on: dict[str, Any] = {}
    off: dict[str, Any] = {}
    together: bool = False  # several settings are meant to change at once


class StudySpec(Record):
    recipe: str | None = None
    seeds: list[int] = []
    watch: tuple[str, str] | None = None  # two classes whose mix-ups are counted
    base: dict[str, Any] = {}
    pairs: list[PairSpec] = Field(min_length=1)
    also: dict[str, dict[str, Any]] = {}  # runs that are listed but not paired, and so may change anything


@dataclass(frozen=True)
class Pair:
    """A comparison whose two sides have been resolved to recipes."""

    name: str
    setting: str  # the dotted keys in which the sides differ
    on: str  # these two are keys of `Study.variants`
    off: str


@dataclass(frozen=True)
class Study:
    name: str
    seeds: list[int]
    watch: tuple[str, str] | None
    variants: dict[str, Recipe]  # each distinct recipe once
    pairs: list[Pair]

    def runs(self, variant: str) -> dict[str, Recipe]:
        """Make a variant's recipe for each seed, and name its folder. A changed recipe gets a new name."""
        seeded = [self.variants[variant].model_copy(update={"seed": seed}) for seed in self.seeds]
        return {f"seed{r.seed}-{hashlib.sha256(r.model_dump_json().encode()).hexdigest()[:10]}": r for r in seeded}


def load_study(name: str, seeds: list[int] | None = None) -> Study:
    """Load a built-in study or a TOML file, and check that each pair changes just what it says."""
    try:
        spec = StudySpec.model_validate(read_toml(name, BUILT_IN, "study"))
    except ValidationError as error:
        raise UserError(f"study {name}: {rejected_keys(error)}") from error
    table: dict[str, Any] = {}
    if spec.recipe:
        beside = Path(name).parent / spec.recipe
        table = read_toml(str(beside) if beside.is_file() else spec.recipe, recipes.BUILT_IN, "recipe")
    if "backbone" in table | spec.base:
        raise UserError(f"study {name}: a study compares networks from scratch, so its recipe has no backbone")
    base = resolve(Recipe, f"of study {name}", table, spec.base)
    variants = {"base": base}

    def variant(label: str, changes: Mapping[str, Any]) -> str:
        """Register the base recipe with these changes, and return its key. Equal recipes share one."""
        changed = resolve(Recipe, f"'{label}' of study {name}", table, spec.base, changes)
        if data_keys := [key for key in base.differences(changed) if key == "seed" or key.startswith("data.")]:
            raise UserError(f"study {name}: '{label}' changes {data_keys[0]}, but all runs must share their images")
        if unrelated_keys := [
            key for key in base.differences(changed) if key.startswith(("unrelated.", "polish.unrelated"))
        ]:
            raise UserError(f"study {name}: '{label}' changes {unrelated_keys[0]}, but a study has no unrelated images")
        if label in variants:
            raise UserError(f"study {name}: the name '{label}' is used twice")
        known = next((key for key, other in variants.items() if other == changed), label)
        variants[known] = changed
        return known

    pairs = []
    for pair in spec.pairs:
        on = variant(f"{pair.name} on", pair.on)
        off = variant(f"{pair.name} off", pair.off)
        differing = variants[on].differences(variants[off])
        # The polish inherits these tables, so a change to one shows up twice.
        inherited = {f"polish.{key}" for key in differing if key.startswith(("augmentation.", "loss."))}
        named = flatten(pair.on) | flatten(pair.off)
        settings = [key for key in differing if key in named or key not in inherited]
        if not settings or (len(settings) > 1 and not pair.together):
            changes = ", ".join(settings) or "nothing"
            raise UserError(f"study {name}: pair '{pair.name}' must change exactly one setting, and changes {changes}")
        pairs.append(Pair(pair.name, ", ".join(settings), on, off))
    for label, changes_of_run in spec.also.items():
        variant(label, changes_of_run)
    # Each seed is checked as a recipe would check it.
    chosen = [
        resolve(Recipe, f"of study {name}", {}, {"seed": seed}).seed for seed in seeds or spec.seeds or [base.seed]
    ]
    return Study(Path(name).stem, list(dict.fromkeys(chosen)), spec.watch, variants, pairs)
