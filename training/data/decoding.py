"""Reading a source's images in parallel, and only those that the cache does not know."""

import hashlib
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from model.bundle.private import HASH_BYTES, THUMBNAIL, Thumbnails
from model.errors import UnreadableImage, UserError
from model.images.appearance import KEPT_SIDE
from model.images.perceptual_hash import SIDE, shrunk
from model.images.prefetch import DECODERS, prefetched
from model.images.preprocessing import Preprocessing
from model.images.reader import read_image
from training.data.cache import Cache, cache_key
from training.data.copies.hashes import POSES, perceptual_hashes, stacked
from training.data.sources import File
from training.progress import Progress

SMALL_FILE_BYTES = 8000
MAX_CACHED_SIDE = 128  # larger pixels would take more room than most photos
PACKED = struct.Struct(f"16s{HASH_BYTES}s{POSES * HASH_BYTES}sIIId")
FLAT_LEVELS = 8  # how many colours a mask may have
SAMPLED_SIDE = 48  # the size at which colours are counted
WHOLE_PICTURE = Preprocessing(size=SIDE, views=1, squash=1)  # gives the pixels that are hashed


class Identity(NamedTuple):
    """What tells one picture from another without reading it again."""

    digest: bytes  # of the picture, so a lossless copy in any format has the same
    perceptual: bytes
    poses: bytes  # the hashes of its mirrors and quarter turns
    encoding: int  # a checksum of how it was saved: its format, size and JPEG quality
    width: int
    height: int
    detail: float  # the share of its pixels outside its few commonest colours

    def with_exact_hashes(self) -> "Identity":
        """Replace the perceptual hashes by ones that only the very same picture has."""
        exact = hashlib.blake2b(self.digest, digest_size=HASH_BYTES).digest()
        return self._replace(perceptual=exact, poses=exact * POSES)


def identify(
    files: Sequence[File], preprocessing: Preprocessing, progress: Progress
) -> list[Identity | UnreadableImage]:
    """Return each file's identity, or why it cannot be read. Small pixels are cached on the way, for later steps."""

    def read(job: tuple[int, bytes | None]) -> tuple[Identity, dict[bytes, bytes]]:
        picture = files[job[0]].picture()
        small = shrunk(picture)
        identity = _identity_of(picture, small)
        pixels = {}
        if preprocessing.size <= MAX_CACHED_SIDE:
            pixels[_pixel_key(identity.digest, preprocessing)] = preprocessing.pixels(picture).tobytes()
        if min(picture.size) > MAX_CACHED_SIDE:  # a smaller picture is quickly read again if its thumbnail is needed
            pixels[_pixel_key(identity.digest, WHOLE_PICTURE)] = small.tobytes()
        return identity, pixels

    results: dict[int, Identity | UnreadableImage] = {}
    with closing(Cache(progress)) as cache:
        jobs = []
        for number, file in enumerate(files):
            key = _identity_key(file)
            if key and (packed := cache.get(key)):
                results[number] = Identity(*PACKED.unpack(packed))
            else:
                jobs.append((number, key))
        with progress.task("Reading images", len(jobs)) as advance:
            for batch in prefetched(read, jobs, *_batch_size_and_threads(files)):
                to_cache = []
                for (number, key), result in batch:
                    if isinstance(result, UnreadableImage):
                        results[number] = result
                        continue
                    identity, pixels = result
                    results[number] = identity
                    if key and key == _identity_key(files[number]):  # the file did not change as it was read
                        to_cache += [(key, PACKED.pack(*identity)), *pixels.items()]
                cache.put(to_cache)
                advance(len(batch))
    return [results[number] for number in range(len(files))]


def read_thumbnails(images: Sequence[tuple[File, Identity]], progress: Progress) -> Thumbnails:
    """Read what is needed to compare these images by their pixels."""
    thumbnails = np.zeros(len(images), THUMBNAIL)
    thumbnails["hash"] = stacked(identity.perceptual for _, identity in images)
    thumbnails["encoding"] = [identity.encoding for _, identity in images]
    thumbnails["side"] = [min(identity.width, identity.height) for _, identity in images]
    files = [(file, identity.digest) for file, identity in images]
    start = 0
    for batch in pixel_batches(files, WHOLE_PICTURE, 256, progress):
        thumbnails["rgb"][start : start + len(batch)] = batch.numpy()
        start += len(batch)
    return thumbnails


def pixel_batches(
    images: Sequence[tuple[File, bytes]], preprocessing: Preprocessing, size: int, progress: Progress
) -> Iterator[Tensor]:
    """Yield (N, S, S, 3) bytes for files with their digests, in order. A file that has changed is an error."""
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
        _, threads = _batch_size_and_threads([file for file, _ in images])
        for batch in prefetched(read, jobs, size, threads):
            joined = bytearray()
            new = []
            for (file, digest, cached), pixels in batch:
                if isinstance(pixels, UnreadableImage):
                    raise UserError(f"{file.name} changed while it was in use ({pixels}); run the command again")
                joined += pixels
                if not cached and side <= MAX_CACHED_SIDE:
                    new.append((_pixel_key(digest, preprocessing), pixels))
            cache.put(new)
            yield torch.from_numpy(np.frombuffer(joined, np.uint8).reshape(-1, side, side, 3))


def _identity_of(picture: Image.Image, small: Image.Image) -> Identity:
    hashes = perceptual_hashes(small)
    encoding = zlib.crc32(picture.info.get("encoding", repr(picture.size)).encode())
    identity = Identity(_digest(picture), *(hashes or (b"", b"")), encoding, *picture.size, _detail(picture))
    return identity if hashes else identity.with_exact_hashes()


def _digest(picture: Image.Image) -> bytes:
    return hashlib.blake2b(repr(picture.size).encode() + picture.tobytes(), digest_size=16).digest()


def _detail(picture: Image.Image) -> float:
    """Measure the share of pixels outside the few commonest colours, which is near 0 for a mask."""
    sample = picture.resize((SAMPLED_SIDE,) * 2, Image.Resampling.NEAREST).convert("RGBX")
    counts = np.unique(np.frombuffer(sample.tobytes(), np.uint32), return_counts=True)[1]
    return float(1 - np.sort(counts)[-FLAT_LEVELS:].sum() / counts.sum())


def _identity_key(file: File) -> bytes | None:
    """Make a cache key that changes whenever the file does."""
    stamp = file.stamp()
    return cache_key(f"identity {PACKED.format}", stamp[0]) if stamp else None


def _pixel_key(digest: bytes, preprocessing: Preprocessing) -> bytes:
    return cache_key(f"pixels {preprocessing.size} {preprocessing.squash}", digest)


def _batch_size_and_threads(files: Sequence[File]) -> tuple[int, int]:
    """Choose a batch size and a number of threads. Tiny files have so little to decode that threads only fight."""
    stamps = (file.stamp() for file in files[:: max(1, len(files) // 100)])
    return (8, DECODERS) if any(stamp and stamp[1] > SMALL_FILE_BYTES for stamp in stamps) else (512, 1)
