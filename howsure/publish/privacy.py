"""Whether a model may be made public without giving a photo away."""

from model.bundle.schema import Metadata
from model.errors import UserError
from model.text import listed, quoted


def require_publishable(metadata: Metadata) -> None:
    """Refuse a model on a backbone that has a class of one photo, since it stores each class's mean embedding."""
    sizes = zip(metadata.classes, metadata.class_images, strict=True)
    single = [quoted(name) for name, pictures in sizes if pictures == 1]
    if single and hasattr(metadata.architecture, "backbone"):
        raise UserError(
            f"the model learnt {listed(single)} from one photo, so it holds that photo's embedding, from which the "
            "photo can be recognised and partly rebuilt. Add more photos and train again, or add --private"
        )
