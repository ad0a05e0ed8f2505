"""Every setting of a training run, read from TOML and checked."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, PositiveInt, ValidationError, model_validator

from model.bundle.schema import Metadata
from model.errors import UserError, faults
from model.images.preprocessing import Preprocessing
from model.networks.architecture import ConvNetSpec
from model.networks.se_resnet import ResNetSpec
from model.record import Record

BUILT_IN = Path(__file__).parent / "recipes"
Share = Annotated[float, Field(ge=0, le=1)]


class Labels(Record):
    groups: dict[str, tuple[str, ...]] = {}
    near_copies: bool = True
    label: str | None = None  # a column of the label table, or a pattern whose group is read from the path
    subject: str | None = None  # the same, or `folder`, or `none`
    exclude: tuple[str, ...] = ()


class Data(Labels):
    held_out: float = Field(default=0.06, gt=0, le=0.4)
    test: float = Field(default=0.15, gt=0, le=0.4)
    train_limit: PositiveInt | None = None
    held_out_limit: PositiveInt | None = None


class Augmentation(Record):
    enabled: bool = True
    flip: bool = True
    shift: float = Field(default=0.0625, ge=0, le=0.5)
    turn: bool = False
    zoom: Share = 0
    tilt: float = Field(default=0, ge=0, le=45)
    colour: float = Field(default=0, ge=0, lt=1)
    grey: Share = 0
    blur: Share = 0
    erase: Share = 0
    cutmix: Share = 0
    small_until: float = Field(default=0, ge=0, le=0.9)


class Loss(Record):
    gamma: float = Field(default=2, ge=0)
    smoothing: float = Field(default=0.1, ge=0, lt=1)
    smoothing_until: Share = 1


class Optimizer(Record):
    kind: Literal["muon", "adamw", "adam"] = "muon"
    rate: float = Field(default=0.01, gt=0)
    muon_rate: float = Field(default=0.035, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: float = Field(default=0.02, ge=0, lt=1)


class UnrelatedSource(Record):
    leave_out: tuple[str, ...] = ()


class Unrelated(UnrelatedSource):
    share: Share = 0.1
    start: Share = 0.5


class Polish(Record):
    share: float = Field(default=0, ge=0, le=0.7)
    rate: float = Field(default=0.2, gt=0, le=1)
    focus: Share = 0
    unrelated: Share = 0
    augmentation: Augmentation | None = None
    loss: Loss | None = None


class Calibrating(Record):
    coverage: float = Field(default=0.95, ge=0.5, lt=1)
    none_of_these: float = Field(default=0.1, gt=0, le=0.5)  # its prior


class Answers(Calibrating):
    views: Literal[1, 2, 6] = 2
    coverage: float = Field(default=0.99, ge=0.5, lt=1)
    # Stored recipes may hold these two, which set nothing.
    familiar: float | None = Field(default=None, exclude=True)
    clearly_familiar: float | None = Field(default=None, exclude=True)


class Recipe(Record):
    """docs/training.md says what each key means."""

    epochs: PositiveInt = 5
    seed: int = Field(default=0, ge=0, lt=2**32)
    image_size: int = Field(default=32, ge=32, le=224)
    batch_size: int = Field(default=256, ge=2)
    data: Data = Data()
    network: ConvNetSpec = ResNetSpec()
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
    optimizer: Optimizer = Optimizer()
    unrelated: Unrelated = Unrelated()
    polish: Polish = Polish()
    answers: Answers = Answers()

    @model_validator(mode="after")
    def _size_can_vary(self) -> Self:
        for key, table in ("augmentation", self.augmentation), ("polish.augmentation", self.polish.augmentation):
            if table and table.small_until and not isinstance(self.network, ResNetSpec):
                raise ValueError(f"{key}.small_until: a stack takes only one image size")
        return self

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.image_size, views=self.answers.views)

    @property
    def main_epochs(self) -> int:
        """Those before the polish."""
        return max(1, self.epochs - round(self.epochs * self.polish.share))

    def settings(self) -> dict[str, Any]:
        """Every value under its dotted key."""
        return flatten(self.model_dump(mode="json"))

    def differences(self, other: "Recipe") -> list[str]:
        mine, theirs = self.settings(), other.settings()
        return sorted(key for key in mine | theirs if mine.get(key) != theirs.get(key))


class PretrainedRecipe(Record):
    """A recipe that names a backbone."""

    backbone: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    image_size: int = Field(default=224, ge=32, le=224)
    data: Labels = Labels()
    unrelated: UnrelatedSource = UnrelatedSource()
    answers: Calibrating = Calibrating()

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.image_size, views=1)


AnyRecipe = Recipe | PretrainedRecipe
Checked = TypeVar("Checked", bound=Record)


def load_recipe(name: str, overrides: Sequence[str] = ()) -> AnyRecipe:
    """A built-in recipe or a TOML file, with `KEY=VALUE` overrides."""
    table, changes = read_toml(name, BUILT_IN, "recipe"), dict(map(_parse_override, overrides))
    if "backbone" in table:
        return resolve(PretrainedRecipe, name, table, changes)
    return resolve(Recipe, name, table, changes)


def changed_answers(metadata: Metadata, overrides: Sequence[str]) -> Answers:
    """The `answers` table that a bundle was made with, after `KEY=VALUE` overrides."""

    class Table(Record):
        answers: Answers

    stored = {
        "views": metadata.preprocessing.views,
        "coverage": metadata.origin.recipe.get("answers", {}).get("coverage", metadata.calibration.coverage),
        "none_of_these": metadata.calibration.none_of_these.prior,
    }
    return resolve(Table, "of the bundle", {"answers": stored}, dict(map(_parse_override, overrides))).answers


def resolve(kind: type[Checked], name: str, table: Mapping[str, Any], changes: Mapping[str, Any]) -> Checked:
    """Check a table after setting the dotted keys in `changes`."""
    tree = json.loads(json.dumps(table, default=str))
    for key, value in changes.items():
        *sections, leaf = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
            if not isinstance(branch, dict):
                raise UserError(f"recipe {name}: {key}: unknown key")
        branch[leaf] = value
    _inherit(tree)
    try:
        # Strict JSON takes a list for a tuple and 1 for 1.0, but not `true` for a number.
        return kind.model_validate_json(json.dumps(tree, default=str), strict=True)
    except ValidationError as error:
        reasons = faults(error).replace("network.resnet.", "network.").replace("network.stack.", "network.")
        raise UserError(f"recipe {name}: {reasons}") from error


def _inherit(tree: dict[str, Any]) -> None:
    """A table of the polish names only what it changes, so that `augmentation.flip = false` holds throughout."""
    for key in "augmentation", "loss":
        match tree.get(key), tree.get("polish"):
            case dict(main), dict(polish) if isinstance(polish.get(key), dict):
                polish[key] = main | polish[key]


def read_toml(name: str, built_in: Path, noun: str) -> dict[str, Any]:
    known = {path.stem: path for path in sorted(built_in.glob("*.toml"))}
    path = known.get(name, Path(name))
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


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise UserError(f"--set takes KEY=VALUE, not '{text}'")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a bare word, whose quotes the shell would have taken
