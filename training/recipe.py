"""Every setting of a training run, read from TOML and checked."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from model.bundle.legacy import RetiredAnswerKeys
from model.bundle.schema import Metadata
from model.images.preprocessing import Preprocessing
from model.networks.architecture import ConvNetSpec
from model.networks.se_resnet import ResNetSpec
from model.record import Record
from model.uncertainty import Share
from training.overrides import Overrides, flatten, read_toml, resolve

BUILT_IN = Path(__file__).parent / "recipes"
Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]  # such as a column 0
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: tuple(value) if isinstance(value, list | tuple) else (value,))
]


class DataSettings(Record):
    groups: dict[str, tuple[str, ...]] = {}
    near_copies: bool = True
    file: Name | None = None  # the column of the label table that names the images
    label: Name | None = None  # a column of the label table, or a pattern whose group is read from the path
    subject: Name | None = None  # the same, or `folder`, or `none`
    no_label: Names = ()  # cells or class folders that stand for a missing label, such as `NA`
    exclude: Names = ()

    @property
    def finds_look_alikes(self) -> bool:
        return self.subject != "none"


class Data(DataSettings):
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


class CalibrationSettings(Record):
    coverage: float = Field(default=0.95, ge=0.5, lt=1)
    none_of_these: float = Field(default=0.1, gt=0, le=0.5)  # its prior
    catch: dict[str, Annotated[float, Field(ge=0.5, lt=1)]] = {}  # a coverage of its own, by class
    max_error: Annotated[float, Field(gt=0, le=0.5)] | None = None  # the share of confident answers that may be wrong


class Answers(CalibrationSettings, RetiredAnswerKeys):
    views: Literal[1, 2, 6] = 2
    coverage: float = Field(default=0.99, ge=0.5, lt=1)


class Recipe(Record):
    """A recipe that trains a network from scratch. docs/recipes.md says what each key means."""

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
        """Count the epochs before the polish, which is the final phase of fine-tuning."""
        return max(1, self.epochs - round(self.epochs * self.polish.share))

    def settings(self) -> dict[str, Any]:
        """List every value under its dotted key."""
        return flatten(self.model_dump(mode="json"))

    def differences(self, other: "Recipe") -> list[str]:
        """List the dotted keys in which another recipe differs from this one."""
        mine, theirs = self.settings(), other.settings()
        return sorted(key for key in mine | theirs if mine.get(key) != theirs.get(key))


class PretrainedRecipe(Record):
    """A recipe that names a backbone."""

    backbone: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    image_size: int = Field(default=224, ge=32, le=518)
    data: DataSettings = DataSettings()
    unrelated: UnrelatedSource = UnrelatedSource()
    answers: CalibrationSettings = CalibrationSettings()

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.image_size, views=1, squash=1)


class InspectionData(DataSettings):
    normal: Name | None = None  # the class of good parts


class InspectionAnswers(CalibrationSettings):
    false_alarms: float = Field(default=0.05, gt=0, le=0.5)  # the share of good parts that may fail

    @model_validator(mode="after")
    def _sets_only_false_alarms(self) -> Self:
        for key, default in CalibrationSettings():
            if getattr(self, key) != default:
                raise ValueError(f"{key} does not apply to inspection, whose one setting here is false_alarms")
        return self


class InspectionRecipe(PretrainedRecipe):
    """A recipe that remembers what good parts look like to a backbone."""

    kind: Literal["inspection"] = "inspection"
    image_size: int = Field(default=448, ge=32, le=518)
    data: InspectionData = InspectionData()
    answers: InspectionAnswers = InspectionAnswers()


AnyRecipe = Recipe | PretrainedRecipe


def load_recipe(name: str, settings: Overrides | None = None) -> AnyRecipe:
    """Load a built-in recipe or a TOML file, and apply the overrides."""
    table = read_toml(name, BUILT_IN, "recipe")
    if table.get("kind") == "inspection":
        return resolve(InspectionRecipe, name, table, settings or {})
    if "backbone" in table:
        return resolve(PretrainedRecipe, name, table, settings or {})
    return resolve(Recipe, name, table, settings or {})


def pretrained_recipe(settings: Overrides | None = None) -> PretrainedRecipe:
    """Load the built-in recipe `pretrained`, and apply the overrides."""
    return resolve(PretrainedRecipe, "pretrained", read_toml("pretrained", BUILT_IN, "recipe"), settings or {})


class _DataTable(Record):
    data: DataSettings


class _CalibrationTables(_DataTable):
    answers: Answers


class _InspectionTables(_DataTable):
    answers: InspectionAnswers


def data_settings_of(metadata: Metadata, settings: Overrides) -> DataSettings:
    """Return the `data` settings that a model was trained with, after applying the overrides."""
    return resolve(_DataTable, "of the model", _stored_data_table(metadata), settings).data


def calibration_settings_of(metadata: Metadata, settings: Overrides) -> tuple[DataSettings, Answers]:
    """Return the `data` and `answers` settings that a model was made with, after applying the overrides."""
    answers = {
        "views": metadata.preprocessing.views,
        "coverage": metadata.origin.recipe.get("answers", {}).get("coverage", metadata.calibration.coverage),
        "none_of_these": metadata.calibration.none_of_these.prior,
        "catch": {metadata.classes[k]: promise.wanted for k, promise in metadata.calibration.catch.items()},
        "max_error": metadata.calibration.max_error.wanted if metadata.calibration.max_error else None,
    }
    found = resolve(_CalibrationTables, "of the model", _stored_data_table(metadata) | {"answers": answers}, settings)
    return found.data, found.answers


def inspection_settings_of(metadata: Metadata, settings: Overrides) -> tuple[DataSettings, InspectionAnswers]:
    """Return the `data` and `answers` settings of an inspection model, after applying the overrides."""
    assert metadata.calibration.inspection
    stored = _stored_data_table(metadata) | {"answers": {"false_alarms": metadata.calibration.inspection.wanted}}
    found = resolve(_InspectionTables, "of the model", stored, settings)
    return found.data, found.answers


def _stored_data_table(metadata: Metadata) -> dict[str, Any]:
    stored = metadata.origin.recipe.get("data", {})
    return {"data": {key: value for key, value in stored.items() if key in DataSettings.model_fields}}
