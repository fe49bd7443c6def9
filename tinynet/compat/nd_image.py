"""`nd.image`: the two steps with which published models prepare a picture."""

from collections.abc import Sequence

from tinynet.gluon.data.vision import transforms
from tinynet.tensor import Tensor


def to_tensor(data: Tensor) -> Tensor:
    """What `transforms.ToTensor` computes."""
    return transforms.ToTensor()(data)


def normalize(
    data: Tensor, mean: float | Sequence[float] = 0, std: float | Sequence[float] = 1
) -> Tensor:
    """What `transforms.Normalize` computes."""
    return transforms.Normalize(mean, std)(data)
