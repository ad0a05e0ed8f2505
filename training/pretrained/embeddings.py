"""Passing each image through the backbone once: streamed, shared out between processes, and cached by content."""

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
from training.data.decoding import pixel_batches
from training.data.manifest import Row
from training.data.sources import File
from training.distributed import Process
from training.progress import Progress

SYNTHETIC_IMAGES = 9


def embed_files(
    images: Sequence[tuple[File, bytes]],
    network: PretrainedNetwork,
    preprocessing: Preprocessing,
    process: Process,
    progress: Progress,
) -> Tensor:
    """Embed files, each given with its picture's digest, as (N, width) float16 values."""
    share = images[process.rank :: process.count]
    kind = cache_kind(network, preprocessing, process.device)
    keys = [cache_key(kind, digest) for _, digest in share]
    found = np.empty((len(share), sum(network.spec.widths)), np.float16)
    missing = []
    with closing(Cache(progress)) as cache:
        for number, key in enumerate(keys):
            if kept := cache.get(key):
                found[number] = np.frombuffer(kept, np.float16)
            else:
                missing.append(number)
        runner = Runner(network, 1, process.device)
        batch_size = runner.stream_size(preprocessing.size)
        waiting = iter(missing)
        with progress.task("Looking at the images", len(share), len(share) - len(missing)) as advance:
            for pixels in pixel_batches([share[number] for number in missing], preprocessing, batch_size, progress):
                numbers = [next(waiting) for _ in pixels]
                found[numbers] = embed(runner, pixels).numpy()
                cache.put((keys[number], found[number].tobytes()) for number in numbers)
                advance(len(numbers))
    if process.count == 1:
        return torch.from_numpy(found)
    whole = np.empty((len(images), found.shape[1]), np.float16)
    for rank, part in enumerate(process.gathered(found)):
        whole[rank :: process.count] = part
    return torch.from_numpy(whole)


def embed_rows(
    rows: Sequence[Row], network: PretrainedNetwork, preprocessing: Preprocessing, process: Process, progress: Progress
) -> Tensor:
    """Embed the images of a manifest's rows."""
    return embed_files([(row.file, row.digest) for row in rows], network, preprocessing, process, progress)


def synthetic_embeddings(
    network: PretrainedNetwork, preprocessing: Preprocessing, device: torch.device, progress: Progress
) -> Tensor:
    """Embed a few made-up pictures, which show what OOD score to expect for a picture of something else."""
    key = cache_key(cache_kind(network, preprocessing, device), b"synthetic")
    with closing(Cache(progress)) as cache:
        if not (kept := cache.get(key)):
            runner = Runner(network, 1, device)
            kept = embed(runner, abstract_pictures(SYNTHETIC_IMAGES, preprocessing.size)).numpy().tobytes()
            cache.put([(key, kept)])
    return torch.frombuffer(bytearray(kept), dtype=torch.float16).view(SYNTHETIC_IMAGES, -1)


def embed(runner: Runner, pixels: Tensor) -> Tensor:
    """Embed (N, S, S, 3) bytes, at the precision that will be served."""
    return torch.cat(runner.in_passes(lambda images: embedding(runner.features(images)).half().cpu(), pixels))


def cache_kind(network: PretrainedNetwork, preprocessing: Preprocessing, device: torch.device) -> str:
    """Describe everything but the picture that decides an embedding, for its key in the cache."""
    spec = network.spec.model_dump_json(include={"backbone", "parts"})
    return f"embedding {spec} {_weights_hash(network.backbone)} {preprocessing} {serving_dtype(network, device)}"


@lru_cache(1)
def _weights_hash(backbone: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in backbone.state_dict().values():
        digest.update(tensor.contiguous().numpy())
    return digest.hexdigest()
