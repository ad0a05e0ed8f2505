"""Reading a source's images in parallel, and only those that the cache does not know."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from model.bundle.private import HASH_BYTES
from model.errors import UnreadableImage, UserError
from model.images.appearance import KEPT_SIDE
from model.images.prefetch import DECODERS, prefetched
from model.images.preprocessing import Preprocessing
from model.images.reader import read_image
from training.data.cache import Cache, cache_key
from training.data.near_copies import TURNS, perceptual_hashes
from training.data.sources import File
from training.progress import Progress

SMALL_FILE_BYTES = 8000
MAX_CACHED_SIDE = 128  # larger pixels would take more room than most photos
PACKED = struct.Struct(f"16s{HASH_BYTES}s{TURNS * HASH_BYTES}sIId")
FLAT_LEVELS, SAMPLED_SIDE = 8, 48


class Identity(NamedTuple):
    digest: bytes  # of the picture, so a lossless copy in any format has the same
    perceptual: bytes
    turned: bytes  # hashes that its mirrors and quarter turns share
    width: int
    height: int
    detail: float  # the share of its pixels outside its few commonest colours

    @property
    def area(self) -> int:
        return self.width * self.height

    def exactly(self) -> "Identity":
        """With hashes that only the very same picture has."""
        return self._replace(perceptual=exact_hash(self.digest), turned=exact_hash(self.digest) * TURNS)


def identify(
    files: Sequence[File], preprocessing: Preprocessing, progress: Progress
) -> list[Identity | UnreadableImage]:
    """Small pixels are cached on the way, so that `pixel_batches` need not decode again."""

    def read(job: tuple[int, bytes | None]) -> tuple[Identity, bytes | None]:
        picture = files[job[0]].picture()
        digest = _digest(picture)
        pixels = preprocessing.pixels(picture).tobytes() if preprocessing.size <= MAX_CACHED_SIDE else None
        perceptual, *turned = perceptual_hashes(picture) or [exact_hash(digest)] * (1 + TURNS)
        return Identity(digest, perceptual, b"".join(turned), *picture.size, _detail(picture)), pixels

    found: dict[int, Identity | UnreadableImage] = {}
    with closing(Cache(progress)) as cache:
        jobs = []
        for number, file in enumerate(files):
            key = _identity_key(file)
            if key and (packed := cache.get(key)):
                found[number] = Identity(*PACKED.unpack(packed))
            else:
                jobs.append((number, key))
        with progress.task("Reading images", len(jobs)) as advance:
            for batch in prefetched(read, jobs, *_pace(files)):
                kept = []
                for (number, key), result in batch:
                    found[number] = result if isinstance(result, UnreadableImage) else result[0]
                    if key and not isinstance(result, UnreadableImage) and key == _identity_key(files[number]):
                        identity, pixels = result
                        kept += [(key, PACKED.pack(*identity))]
                        kept += [(_pixel_key(identity.digest, preprocessing), pixels)] if pixels else []
                cache.put(kept)
                advance(len(batch))
    return [found[number] for number in range(len(files))]


def exact_hash(digest: bytes) -> bytes:
    """In the place of a perceptual hash: it is near no other picture's."""
    return hashlib.blake2b(digest, digest_size=HASH_BYTES).digest()


def pixel_batches(
    images: Sequence[tuple[File, bytes]], preprocessing: Preprocessing, size: int, progress: Progress
) -> Iterator[Tensor]:
    """(N, S, S, 3) bytes for files with their digests, in order. Each is of the picture with that digest."""
    side = preprocessing.size

    def read(job: tuple[File, bytes, bytes | None]) -> bytes:
        file, digest, cached = job
        if cached:
            return cached
        picture = read_image(content := file.read())
        if _digest(picture) != digest:
            raise UnreadableImage("it holds another picture")
        return preprocessing.pixels(read_image(content, side) if side > KEPT_SIDE else picture).tobytes()

    with closing(Cache(progress)) as cache:
        jobs = ((file, digest, cache.get(_pixel_key(digest, preprocessing))) for file, digest in images)
        for batch in prefetched(read, jobs, size, _pace([file for file, _ in images])[1]):
            joined, new = bytearray(), []
            for (file, digest, cached), pixels in batch:
                if isinstance(pixels, UnreadableImage):
                    raise UserError(f"{file.name} changed while it was in use ({pixels}); run the command again")
                joined += pixels
                new += [(_pixel_key(digest, preprocessing), pixels)] if not cached and side <= MAX_CACHED_SIDE else []
            cache.put(new)
            yield torch.from_numpy(np.frombuffer(joined, np.uint8).reshape(-1, side, side, 3))


def _digest(picture: Image.Image) -> bytes:
    return hashlib.blake2b(repr(picture.size).encode() + picture.tobytes(), digest_size=16).digest()


def _detail(picture: Image.Image) -> float:
    sample = picture.resize((SAMPLED_SIDE,) * 2, Image.Resampling.NEAREST).convert("RGBX")
    counts = np.unique(np.frombuffer(sample.tobytes(), np.uint32), return_counts=True)[1]
    return float(1 - np.sort(counts)[-FLAT_LEVELS:].sum() / counts.sum())


def _identity_key(file: File) -> bytes | None:
    """Taken before and after reading, as what was read belongs under it only if the two agree."""
    stamp = file.stamp()
    return cache_key(f"identity {PACKED.format}", stamp[0]) if stamp else None


def _pixel_key(digest: bytes, preprocessing: Preprocessing) -> bytes:
    return cache_key(f"pixels {preprocessing.size} {preprocessing.squash}", digest)


def _pace(files: Sequence[File]) -> tuple[int, int]:
    """A batch size and a number of threads. On thumbnails there is so little to decode that threads only fight."""
    stamps = (file.stamp() for file in files[:: max(1, len(files) // 100)])
    return (8, DECODERS) if any(stamp and stamp[1] > SMALL_FILE_BYTES for stamp in stamps) else (512, 1)
