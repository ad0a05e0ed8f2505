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
    """A network whose head is still empty, and the nearest image size that its patches divide.

    Its weights are rounded as a bundle stores them.
    """
    model, spec = _fetched(name, size)
    if patch := getattr(getattr(model, "patch_embed", None), "patch_size", [0])[0]:
        fitting = patch * min(max(2, round(size / patch)), MAX_SIZE // patch)
        model, spec, size = (model, spec, size) if fitting == size else (*_fetched(name, fitting), fitting)
    try:
        backbone = Backbone(spec, model.eval())
        # The last block knows objects best, and earlier ones textures.
        step = max(1, backbone.depth // 6)
        blocks = [block for block in (-1 - 2 * step, -1 - step, -1) if -block <= backbone.depth]
        with torch.no_grad():
            widths = [part.shape[1] for part in backbone(torch.zeros(1, 3, size, size), blocks)[2::2]]
    except Exception as error:  # each architecture fails in its own way
        own = model.pretrained_cfg["input_size"][-1]
        way_out = (
            f"try its own image_size of {own}" if size != own and isinstance(error, RuntimeError) else "choose another"
        )
        raise UserError(f"backbone '{name}' does not give its blocks' features ({_cause(error)}); {way_out}") from error
    parts = [
        Part(pooling=pooling, block=b, width=w) for pooling in OF_PATCHES for b, w in zip(blocks, widths, strict=True)
    ]
    parts += [Part(pooling="colour", block=-1, width=COLOUR_BINS)]
    parts += [Part(pooling="token" if backbone.has_class_token else "mean", block=-1, width=widths[-1])]
    whole = PretrainedSpec(backbone=spec, parts=tuple(parts), last_width=widths[-1])
    network = PretrainedNetwork(whole, Head(sum(whole.widths), 0), backbone)
    round_as_stored(network)
    return network, size


def _fetched(name: str, size: int) -> tuple[Any, BackboneSpec]:
    import timm  # slow to import

    folder, arguments = Path(name).expanduser(), dict[str, Any]()
    local, name = folder.is_dir(), re.sub(r"^(hf[-_]hub:)?timm/", "", name)
    architecture, _, tag = name.partition(".")
    if not local and not timm.is_model(architecture):
        raise UserError(f"backbone '{name}' is neither a folder nor a name that timm knows")
    known = [] if local else timm.list_pretrained(f"{architecture}.*")
    if not local and (name not in known if tag else not known):
        raise UserError(f"timm has no weights for '{name}'; it has {', '.join(known) or 'none for that architecture'}")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if local:
            config = json.loads((folder / "config.json").read_bytes())
            architecture, arguments = config["architecture"], config.get("model_args", {})
            arguments.pop("num_classes", None)
        if getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
            arguments |= {"img_size": size}
        model = timm.create_model(f"local-dir:{folder}" if local else name, True, num_classes=0, **arguments)
    except Exception as error:  # timm, the Hub's client and the network each have their own types
        if local:
            raise UserError(
                f"backbone {folder} needs a timm model's config.json and weights ({_cause(error)})"
            ) from error
        if isinstance(error, RuntimeError | AssertionError):
            raise UserError(
                f"backbone '{name}' cannot be built for an image_size of {size} ({_cause(error)})"
            ) from error
        raise UserError(f"could not download the backbone {name} ({_cause(error)}); {WAY_OUT}") from error
    facts: Any = model.pretrained_cfg
    sources = [
        ".".join(filter(None, (architecture, facts.get("tag")))),
        *map(facts.get, ("paper_name", "origin_url", "url")),
    ]
    return model, BackboneSpec(
        name=architecture,
        arguments=arguments,
        mean=facts["mean"],
        std=facts["std"],
        licence=facts.get("license") or "not stated",
        credit=", ".join(filter(None, [*sources, "via timm"])),
    )


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
