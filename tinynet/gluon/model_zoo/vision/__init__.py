"""Image classifiers. `get_model("resnet18", ...)` may also be written `resnet18(...)`."""

from collections.abc import Callable
from functools import partial

from tinynet.gluon.model_zoo.vision.classifier import Classifier, Preprocessing
from tinynet.gluon.model_zoo.vision.models import MODELS, get_model
from tinynet.gluon.model_zoo.vision.weights import imagenet_classes

__all__ = ["Classifier", "Preprocessing", "get_model", "imagenet_classes"]


def __getattr__(name: str) -> Callable[..., Classifier]:
    if name not in MODELS:
        raise AttributeError(f"the model zoo has no {name}. Its nets are {', '.join(MODELS)}")
    return partial(get_model, name)


def __dir__() -> list[str]:
    return [*__all__, *MODELS]
