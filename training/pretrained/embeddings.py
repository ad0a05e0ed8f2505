"""Each image through the backbone, once: streamed, shared out between processes, and cached by content."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from model.freezing import serving_dtype
from model.images.preprocessing import Preprocessing
from model.networks.pretrained import PretrainedNetwork, embedding
from model.scorer import Runner
from training.calibration.synthetic_outliers import abstract_pictures
from training.data.cache import Cache, cache_key
from training.data.manifest import Row, pixels_of
from training.distributed import Process
from training.progress import Progress

SYNTHETIC_IMAGES = 9


def embeddings_of(
    rows: Sequence[Row], network: PretrainedNetwork, preprocessing: Preprocessing, process: Process, progress: Progress
) -> Tensor:
    """(N, width) in float16, at the precision that will be served."""
    share, kind = rows[process.rank :: process.count], _kind(network, preprocessing, process.device)
    found, missing = np.empty((len(share), sum(network.spec.widths)), np.float16), []
    with closing(Cache(progress)) as cache:
        for number, row in enumerate(share):
            if kept := cache.get(cache_key(kind, row.digest)):
                found[number] = np.frombuffer(kept, np.float16)
            else:
                missing.append(number)
        runner = Runner(network, 1, process.device)
        size, waiting = runner.stream_size(preprocessing.size), iter(missing)
        with progress.task("Looking at the images", len(share), len(share) - len(missing)) as advance:
            for pixels in pixels_of([share[number] for number in missing], preprocessing, size, progress):
                numbers = [next(waiting) for _ in pixels]
                found[numbers] = embed(runner, pixels).numpy()
                cache.put((cache_key(kind, share[number].digest), found[number].tobytes()) for number in numbers)
                advance(len(numbers))
    if process.count == 1:
        return torch.from_numpy(found)
    whole = np.empty((len(rows), found.shape[1]), np.float16)
    for rank, part in enumerate(process.gathered(found)):
        whole[rank :: process.count] = part
    return torch.from_numpy(whole)


def synthetic_embeddings(
    network: PretrainedNetwork, preprocessing: Preprocessing, device: torch.device, progress: Progress
) -> Tensor:
    """Of a few made-up pictures, which show how far from any class this backbone puts a picture of something else."""
    key = cache_key(_kind(network, preprocessing, device), b"far")
    with closing(Cache(progress)) as cache:
        if not (kept := cache.get(key)):
            runner = Runner(network, 1, device)
            kept = embed(runner, abstract_pictures(SYNTHETIC_IMAGES, preprocessing.size)).numpy().tobytes()
            cache.put([(key, kept)])
    return torch.frombuffer(bytearray(kept), dtype=torch.float16).view(SYNTHETIC_IMAGES, -1)


def embed(runner: Runner, pixels: Tensor) -> Tensor:
    return torch.cat(runner.in_passes(lambda images: embedding(runner.features(images)).half().cpu(), pixels))


def _kind(network: PretrainedNetwork, preprocessing: Preprocessing, device: torch.device) -> str:
    """All that decides an embedding but the picture."""
    spec = network.spec.model_dump_json(include={"backbone", "parts"})
    return f"embedding {spec} {_weights_hash(network.backbone)} {preprocessing} {serving_dtype(network, device)}"


@lru_cache(1)
def _weights_hash(backbone: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.contiguous().numpy())
    return digest.hexdigest()
