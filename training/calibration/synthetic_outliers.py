"""Images that show no class, made from nothing or from training images."""

import torch
from torch import Tensor
from torch.nn import functional


def synthetic_outliers(images: Tensor) -> Tensor:
    """Make one outlier for each of the (N, 3, S, S) images. Half keep real textures, so they are harder to spot."""
    makers = (_jigsaw, _collage, _jigsaw, _inverted, _clouds, _shapes, _clouds, _text_lines)
    made = []
    for number, choice in enumerate(torch.randint(len(makers), (len(images),)).tolist()):
        sources = 4 if makers[choice] is _collage else 1
        made.append(makers[choice](images[torch.arange(number, number + sources) % len(images)]))
    return torch.cat(made).clamp(0, 1)


def abstract_pictures(count: int, side: int) -> Tensor:
    """Draw (count, side, side, 3) bytes of abstract shapes that use no photo, and are the same in every run."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        made = torch.cat([_shapes(torch.zeros(1, 3, side, side)) for _ in range(count)])
    return (255 * made).byte().permute(0, 2, 3, 1)


def _random_int(low: int, high: int) -> int:
    return int(torch.randint(low, high + 1, ()))


def _colours(images: Tensor) -> Tensor:
    """Draw a random colour for each image. A third are pure greys, including black and white."""
    colours = torch.rand(len(images), 3, 1, 1) * 1.4 - 0.2
    return torch.where(torch.rand(len(images), 1, 1, 1) < 1 / 3, colours[:, :1], colours).clamp(0, 1)


def _smooth_noise(images: Tensor, channels: int, cells: int) -> Tensor:
    """Draw smooth noise with about `cells` bumps across."""
    return functional.interpolate(torch.randn(len(images), channels, cells, cells), images.shape[-1], mode="bicubic")


def _jigsaw(images: Tensor) -> Tensor:
    """Cut an image into squares, and shuffle them."""
    side = images.shape[-1]
    piece = side // _random_int(3, 6)
    whole = side // piece * piece
    pieces = functional.unfold(images, piece, stride=piece)
    shuffled = functional.fold(pieces[..., torch.randperm(pieces.shape[-1])], whole, piece, stride=piece)
    return functional.interpolate(shuffled, side, mode="bilinear")


def _collage(images: Tensor) -> Tensor:
    """Fade four images into each other, each turned its own way."""
    weights = (_smooth_noise(images, 1, _random_int(3, 6)) * 4).softmax(0)
    layers = torch.stack([image.rot90(_random_int(1, 3), (1, 2)) for image in images])
    return (layers * weights).sum(0, keepdim=True)


def _inverted(images: Tensor) -> Tensor:
    """Turn an image, and make it a negative."""
    return 1 - images.rot90(_random_int(1, 3), (2, 3))


def _clouds(images: Tensor) -> Tensor:
    """Draw anything from a flat colour through gradients to static."""
    strength = (torch.rand(len(images), 1, 1, 1) * 0.6 - 0.15).clamp_min(0)
    return _colours(images) + strength * _smooth_noise(images, 3, 2 ** _random_int(1, 5))


def _shapes(images: Tensor) -> Tensor:
    """Draw a few coloured blobs on a plain ground."""
    canvas = _colours(images).expand_as(images)
    for _ in range(_random_int(1, 4)):
        canvas = canvas.lerp(_colours(images), (_smooth_noise(images, 1, _random_int(2, 6)) * 12 - 5).sigmoid())
    return canvas


def _text_lines(images: Tensor) -> Tensor:
    """Draw broken lines on a plain ground, which is how a page or a screenshot looks at this size."""
    count, side = len(images), images.shape[-1]
    lines = torch.rand(count, 1, side, 1) < 0.4
    ink = lines * (torch.arange(side) < torch.rand(count, 1, side, 1) * 1.5 * side) * torch.rand(count, 1, side, side)
    return _colours(images).lerp(_colours(images), ink * torch.rand(count, 1, 1, 1))
