"""Each image through the backbone, once: streamed, shared out between processes, and cached by content."""

import hashlib
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from model.device import serving_dtype
from model.images.preprocessing import Preprocessing
from model.networks.pretrained import PretrainedNetwork, embed
from model.scorer import Runner
from training.data.cache import Cache, cache_key
from training.data.manifest import Row, pixels_of
from training.distributed import Process
from training.progress import Progress

MIN_BATCH = 8


def embeddings_of(
    rows: Sequence[Row], network: PretrainedNetwork, preprocessing: Preprocessing, process: Process, progress: Progress
) -> Tensor:
    """(N, width) in float16, at the precision that will be served."""
    dtype, share = serving_dtype(process.device), rows[process.rank :: process.count]
    kind = f"embedding {_weights_hash(network)} {preprocessing.size} {preprocessing.squash} {dtype}"
    found, missing = np.empty((len(share), sum(network.spec.widths)), np.float16), []
    with closing(Cache(progress)) as cache:
        for number, row in enumerate(share):
            if kept := cache.get(cache_key(kind, row.digest)):
                found[number] = np.frombuffer(kept, np.float16)
            else:
                missing.append(number)
        runner = Runner(network, 1, process.device, dtype)
        size, waiting = max(MIN_BATCH, runner.batch_size(preprocessing.size)), iter(missing)
        with progress.task("Looking at the images", len(share), len(share) - len(missing)) as advance:
            for pixels in pixels_of([share[number] for number in missing], preprocessing, size, progress):
                numbers = [next(waiting) for _ in pixels]
                parts = runner.in_passes(lambda images: embed(runner.features(images)).half().cpu(), pixels)
                found[numbers] = torch.cat(parts).numpy()
                cache.put((cache_key(kind, share[number].digest), found[number].tobytes()) for number in numbers)
                advance(len(numbers))
    if process.count == 1:
        return torch.from_numpy(found)
    whole = np.empty((len(rows), found.shape[1]), np.float16)
    for rank, part in enumerate(process.gathered(found)):
        whole[rank :: process.count] = part
    return torch.from_numpy(whole)


def _weights_hash(network: PretrainedNetwork) -> str:
    digest = hashlib.sha256(network.spec.backbone.model_dump_json().encode())
    for tensor in network.backbone.state_dict().values():
        digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()
