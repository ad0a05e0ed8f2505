import numpy as np
from PIL import Image

from model.images.perceptual_hash import shrunk
from model.images.reader import read_image
from tests.pictures import EXAMPLES, blot, encoded
from training.data.copies.hashes import group_ids, perceptual_hashes, stacked


def groups(pictures):
    return group_ids(stacked(perceptual_hashes(shrunk(picture))[0] for picture in pictures))


def test_resized_and_compressed_copies_share_a_group_and_other_pictures_do_not():
    originals = [*map(read_image, EXAMPLES.glob("*.jpg")), *(blot(seed % 2, seed, 96) for seed in range(60))]
    copies = [
        read_image(encoded(picture.resize((picture.width // 2, picture.height // 2)), kind, quality=50))
        for kind in ("JPEG", "WEBP")
        for picture in originals
    ]
    found = groups(originals + copies).reshape(3, -1)
    assert len(set(found[0])) == len(originals)
    assert (found == found[0]).all()


def test_colour_tells_pictures_apart_and_a_plain_one_has_no_hash():
    picture = blot(0, 0).convert("L")
    tinted = [
        Image.merge("RGB", bands) for bands in ([picture] * 3, [picture, picture, picture.point(lambda v: v // 2)])
    ]
    assert len(set(groups(tinted))) == 2
    assert perceptual_hashes(shrunk(Image.new("RGB", (50, 50), "red"))) is None


def test_planted_copies_are_found_among_many_hashes():
    generator = np.random.default_rng(0)
    hashes = generator.integers(256, size=(30_000, 21), dtype=np.uint8)
    flips = np.packbits(generator.permuted(np.tile(np.arange(144) < 12, (500, 1)), axis=1), axis=1)
    found = group_ids(np.concatenate([hashes, hashes[:500] ^ np.pad(flips, ((0, 0), (0, 3)))]))
    assert (found[:500] == found[-500:]).all()
    assert len(set(found)) == len(hashes)
