"""Fetching a backbone from the Hub, or reading it from a folder."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import torch

from model.bundle.storage import round_as_stored
from model.errors import UserError
from model.networks.backbone import Backbone, BackboneSpec
from model.networks.pooling import COLOUR_BINS, Pooling
from model.networks.pretrained import Head, Part, PretrainedNetwork, PretrainedSpec

MAX_SIZE = 518
OF_PATCHES: tuple[Pooling, ...] = ("object", "highest", "lowest", "oddest")
WAY_OUT = (
    "check the connection, or download its files elsewhere and give --set backbone=FOLDER. "
    "The recipe 'photos' needs no download: howsure train photos ..."
)


def load_backbone(name: str, size: int) -> tuple[PretrainedNetwork, int]:
    """Load a backbone as a network with an empty head, and round the image size to whole patches.

    Its weights are rounded as a bundle stores them.
    """
    model, spec = _load_timm_model(name, size)
    if patch := getattr(getattr(model, "patch_embed", None), "patch_size", [0])[0]:
        rounded = patch * min(max(2, round(size / patch)), MAX_SIZE // patch)
        if rounded != size:
            size = rounded
            model, spec = _load_timm_model(name, size)
    try:
        backbone = Backbone(spec, model.eval())
        parts = _embedding_parts(backbone, size)
    except Exception as error:  # each architecture fails in its own way
        own = model.pretrained_cfg["input_size"][-1]
        size_is_suspect = size != own and isinstance(error, RuntimeError)
        advice = f"try its own image_size of {own}" if size_is_suspect else "choose another"
        raise UserError(f"backbone '{name}' does not give its blocks' features ({_cause(error)}); {advice}") from error
    whole = PretrainedSpec(backbone=spec, parts=parts, last_width=parts[-1].width)
    network = PretrainedNetwork(whole, Head(sum(whole.widths), 0), backbone)
    round_as_stored(network)
    return network, size


@torch.no_grad()
def _embedding_parts(backbone: Backbone, size: int) -> tuple[Part, ...]:
    """Choose what the embedding is made of: four poolings of three late blocks, the colours, and the class token."""
    # The last block knows objects best, and earlier ones textures.
    step = max(1, backbone.depth // 6)
    blocks = [block for block in (-1 - 2 * step, -1 - step, -1) if -block <= backbone.depth]
    widths = [patches.shape[1] for patches in backbone(torch.zeros(1, 3, size, size), blocks)[2::2]]
    return (
        *(
            Part(pooling=pooling, block=b, width=w)
            for pooling in OF_PATCHES
            for b, w in zip(blocks, widths, strict=True)
        ),
        Part(pooling="colour", block=-1, width=COLOUR_BINS),
        Part(pooling="token" if backbone.has_class_token else "mean", block=-1, width=widths[-1]),
    )


def _load_timm_model(name: str, size: int) -> tuple[Any, BackboneSpec]:
    """Load timm's network from a folder or the Hub, with the description from which a bundle can rebuild it."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        try:
            config = json.loads((folder / "config.json").read_bytes())
            arguments = {key: value for key, value in config.get("model_args", {}).items() if key != "num_classes"}
            return _create(f"local-dir:{folder}", config["architecture"], arguments, size)
        except Exception as error:  # timm raises many types
            raise UserError(f"backbone {folder} needs timm's config.json and weights ({_cause(error)})") from error
    name = re.sub(r"^(hf[-_]hub:)?timm/", "", name)
    _require_known(name)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return _create(name, name.partition(".")[0], {}, size)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"backbone '{name}' cannot be built for an image_size of {size} ({_cause(error)})") from error
    except Exception as error:  # the Hub's client and the network each have their own types
        raise UserError(f"could not download the backbone {name} ({_cause(error)}); {WAY_OUT}") from error


def _require_known(name: str) -> None:
    """Refuse a name for which timm has no pretrained weights."""
    import timm  # slow to import

    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise UserError(f"backbone '{name}' is neither a folder nor a name that timm knows")
    known = timm.list_pretrained(f"{architecture}.*")
    if not known or (tag and name not in known):
        raise UserError(f"timm has no weights for '{name}'; it has {', '.join(known) or 'none for that architecture'}")


def _create(name: str, architecture: str, arguments: dict[str, Any], size: int) -> tuple[Any, BackboneSpec]:
    """Build a network with its pretrained weights, and note its licence and whom to credit."""
    import timm

    if getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
        arguments = arguments | {"img_size": size}
    model = timm.create_model(name, True, num_classes=0, **arguments)
    facts: Any = model.pretrained_cfg
    full_name = ".".join(filter(None, (architecture, facts.get("tag"))))
    sources = [facts.get(key) for key in ("paper_name", "origin_url", "url")]
    return model, BackboneSpec(
        name=architecture,
        arguments=arguments,
        mean=facts["mean"],
        std=facts["std"],
        licence=facts.get("license") or "not stated",
        credit=", ".join(filter(None, [full_name, *sources, "via timm"])),
    )


def _cause(error: Exception) -> str:
    """Give an error's type, and the start of its first line."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
