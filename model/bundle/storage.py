"""A trained model on disk: `bundle.json`, `weights.safetensors`, and the owner's `seen.safetensors`."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from model.atomic import write_atomically
from model.bundle.legacy_networks import with_legacy_parts
from model.bundle.migration import migrated, migrated_tensors
from model.bundle.private import CrossValidation, SeenImages
from model.bundle.schema import FORMAT_VERSION, Metadata
from model.errors import UserError, rejected_keys
from model.networks.architecture import build
from model.networks.network import Network

METADATA_FILE, WEIGHTS_FILE, SEEN_FILE = "bundle.json", "weights.safetensors", "seen.safetensors"
# The parts of the origin that name folders, columns or images. They are kept with the hashes.
PRIVATE = [("data", "groups"), ("data", "sampled"), ("recipe", "unrelated", "leave_out")]
PRIVATE += [("recipe", "data", key) for key in ("groups", "file", "label", "no_label", "subject", "exclude")]
SHIPPED = Path(__file__).resolve().parents[2] / "weights"


@dataclass(frozen=True)
class Bundle:
    metadata: Metadata
    network: Network
    ood_score: nn.Module
    seen: SeenImages
    cross_validation: CrossValidation | None = None


def _stored(name: str, tensor: Tensor) -> Tensor:
    """Convert a tensor for storing. Filters and backbones are nearly all of the size, and float16 suffices for them."""
    halve = name.endswith("conv.weight") or ("backbone." in name and tensor.ndim > 1)
    dtype = torch.float16 if halve and tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype).contiguous()


def round_as_stored(network: Network) -> None:
    """Make a network what it will be once saved and loaded, so that it is calibrated as it will be served."""
    network.load_state_dict({name: _stored(name, tensor) for name, tensor in network.state_dict().items()})


def _parts(bundle: Bundle) -> nn.Module:
    """Gather the modules whose weights are stored."""
    return nn.ModuleDict({"network": bundle.network, "familiarity": bundle.ood_score})


def bundle_files(bundle: Bundle, *, public: bool = False) -> dict[str, bytes]:
    """Encode a bundle's files. A `public` one has nothing about the owner's images or folders.

    The JSON file comes last, and holds the checksums of the others.
    """
    fields = bundle.metadata.model_dump(mode="json")
    private = _as_tensors("seen", bundle.seen) | _as_tensors("cross_validation", bundle.cross_validation)
    private["origin"] = torch.tensor(list(json.dumps(_take_private_settings(fields)).encode()), dtype=torch.uint8)
    weights = {name: _stored(name, tensor) for name, tensor in _parts(bundle).state_dict().items()}
    files = {WEIGHTS_FILE: safetensors.torch.save(weights)}
    if not public:
        files[SEEN_FILE] = safetensors.torch.save(private)
    fields |= {_checksum_key(name): hashlib.sha256(content).hexdigest() for name, content in files.items()}
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    return files | {METADATA_FILE: f"{{\n{lines}\n}}\n".encode()}


def _as_tensors(prefix: str, record: SeenImages | CrossValidation | None) -> dict[str, Tensor]:
    """Name each array of a private record for storing."""
    return {f"{prefix}.{name}": torch.tensor(array) for name, array in vars(record).items()} if record else {}


def _take_arrays(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Remove a private record's arrays from the stored tensors, and return them by field name."""
    keys = [key for key in tensors if key.startswith(f"{prefix}.")]
    return {key.removeprefix(f"{prefix}."): tensors.pop(key).numpy() for key in keys}


def save_bundle(bundle: Bundle, folder: Path, *, public: bool = False) -> None:
    """Write a bundle, in such an order that at any moment the folder is a whole model or none."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in bundle_files(bundle, public=public).items():
        write_atomically(folder / name, content)


def _take_private_settings(fields: dict[str, Any]) -> dict[str, Any]:
    """Remove the settings that name folders or columns from the fields, and return them by dotted key."""
    return {
        ".".join(keys): _parent_of(fields, keys).pop(keys[-1])
        for keys in PRIVATE
        if keys[-1] in _parent_of(fields, keys)
    }


def _parent_of(fields: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Find the dictionary, within `origin`, that holds the setting with this path of keys."""
    table = fields["origin"]
    for key in keys[:-1]:
        table = table.get(key, {})
    return table


def _checksum_key(file: str) -> str:
    return f"{Path(file).stem}_sha256"


def load_bundle(folder: Path | str | None = None) -> Bundle:
    """Load the model in a folder or a zip, or the shipped one. Refuse a damaged or newer one by name."""
    folder = Path(folder).expanduser() if folder else SHIPPED
    try:
        if folder.is_dir():
            return _load(folder, folder)
        if not zipfile.is_zipfile(folder):
            raise UserError(f"no model folder or zip at {folder}")
        with zipfile.ZipFile(folder) as archive:
            homes = [
                name.removesuffix(METADATA_FILE) for name in archive.namelist() if Path(name).name == METADATA_FILE
            ]
            if len(homes) > 1:
                raise UserError(f"{folder} holds {len(homes)} models; unpack it and give one of them")
            return _load(zipfile.Path(archive, "".join(homes)), folder)
    except ValidationError as error:
        raise UserError(f"the model {folder} is damaged: {METADATA_FILE}: {rejected_keys(error)}") from error
    except (ValueError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"the model {folder} is damaged: {error}") from error
    except OSError as error:
        raise UserError(f"the model {folder} cannot be read: {error}") from error


def _read_fields(files: Traversable, name: Path) -> dict[str, Any]:
    """Read `bundle.json`, and refuse a format that this release does not know."""
    if not (files / METADATA_FILE).is_file():
        raise UserError(f"{name} is not a model folder: it has no {METADATA_FILE}. If training stopped, train again")
    try:
        fields = json.loads((files / METADATA_FILE).read_bytes())
    except ValueError as error:
        raise ValueError(f"{METADATA_FILE} is not valid JSON") from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"{METADATA_FILE} has no format version")
    if version > FORMAT_VERSION:
        raise UserError(
            f"the model {name} has format version {version}, and this howsure reads {FORMAT_VERSION}; upgrade howsure"
        )
    return fields


def _read_tensors(files: Traversable, file: str, checksum: str | None) -> dict[str, Tensor]:
    """Read a safetensors file, if it matches its checksum."""
    content = (files / file).read_bytes()
    if hashlib.sha256(content).hexdigest() != checksum:
        raise ValueError(f"{file} does not match its checksum")
    try:
        return safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{file}: {error}") from error


def _load(files: Traversable, name: Path) -> Bundle:
    """Read a bundle's files, migrate them if they are old, and build the model. The private file may be missing."""
    fields = _read_fields(files, name)
    tensors = _read_tensors(files, WEIGHTS_FILE, fields.pop(_checksum_key(WEIGHTS_FILE), None))
    checksum = fields.pop(_checksum_key(SEEN_FILE), None)
    if checksum and (files / SEEN_FILE).is_file():
        tensors |= _read_tensors(files, SEEN_FILE, checksum)
    # Checked once without the private settings, so that the tables into which they go are sure to be there.
    fields = Metadata.model_validate(migrated(fields)).model_dump(mode="json")
    if "origin" in tensors:
        for key, value in json.loads(tensors.pop("origin").numpy().tobytes()).items():
            keys = tuple(key.split("."))
            _parent_of(fields, keys)[keys[-1]] = value
    metadata = Metadata.model_validate(fields)
    built = build(metadata.architecture, len(metadata.classes), metadata.preprocessing.size)
    network, ood_score = with_legacy_parts(*built)
    seen = SeenImages(**_take_arrays("seen", tensors))
    folds = _take_arrays("cross_validation", tensors)
    bundle = Bundle(metadata, network, ood_score, seen, CrossValidation(**folds) if folds else None)
    try:
        _parts(bundle).eval().load_state_dict(migrated_tensors(tensors))
    except RuntimeError as error:
        raise ValueError(f"{WEIGHTS_FILE} does not fit the architecture and classes in {METADATA_FILE}") from error
    return bundle
