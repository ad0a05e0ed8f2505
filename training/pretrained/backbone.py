"""Fetching a backbone from the Hub, or reading it from a folder."""

import json
import logging
from pathlib import Path
from typing import Any

import torch

from model.bundle.storage import round_as_stored
from model.errors import UserError
from model.networks.pretrained import Backbone, BackboneSpec, PretrainedNetwork, PretrainedSpec

WAY_OUT = (
    "check the connection, or download its files elsewhere and give --set backbone=FOLDER. "
    "The recipe 'photos' needs no download: howsure train photos ..."
)


def load_backbone(name: str, size: int) -> PretrainedNetwork:
    """A network whose head is still empty. Its weights are rounded as a bundle stores them."""
    import timm  # slow to import

    folder, arguments = Path(name).expanduser(), dict[str, Any]()
    local = folder.is_dir()
    if not local and not timm.is_model(name := name.removeprefix("timm/")):
        raise UserError(f"backbone '{name}' is neither a folder nor a name that timm knows")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        if local:
            config = json.loads((folder / "config.json").read_bytes())
            architecture, arguments = config["architecture"], config.get("model_args", {})
        else:
            architecture = name.partition(".")[0]
        if getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
            arguments |= {"img_size": size}
        model = timm.create_model(f"local-dir:{folder}" if local else name, True, num_classes=0, **arguments)
    except Exception as error:  # timm, the Hub's client and the network each have their own types
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        if local:
            raise UserError(f"backbone {folder} needs a timm model's config.json and weights ({cause})") from error
        raise UserError(f"could not download the backbone {name} ({cause}); {WAY_OUT}") from error
    if not hasattr(model, "forward_intermediates"):
        raise UserError(f"backbone '{name}' does not give its blocks' features; choose another")
    facts: Any = model.pretrained_cfg
    arguments.pop("num_classes", None)
    sources = [facts.get(key) for key in ("paper_name", "origin_url", "url")]
    spec = BackboneSpec(
        name=architecture,
        arguments=arguments,
        mean=facts["mean"],
        std=facts["std"],
        licence=facts.get("license") or "not stated",
        credit=", ".join(
            filter(None, [".".join(filter(None, (architecture, facts.get("tag")))), *sources, "via timm"])
        ),
    )
    backbone = Backbone(spec, model.eval())
    try:
        with torch.no_grad():
            widths = tuple(part.shape[1] for part in backbone(torch.zeros(1, 3, size, size)))
    except (AssertionError, RuntimeError) as error:
        raise UserError(f"backbone '{name}' cannot take an image_size of {size}: {error}") from error
    last = sum(widths[-2:]) if backbone.has_class_token else widths[-1]
    network = PretrainedNetwork(
        PretrainedSpec(backbone=spec, widths=widths, last_width=last, random_features=0), 0, backbone
    )
    round_as_stored(network)
    return network
