"""The paper's ImageNet recipes."""

from pathlib import Path

from pydantic import BaseModel

from striate.study.models import Imagenet


class Recipe(BaseModel):
    network: str
    data: Path  # holds train/ and val/, each with one folder a class
    epochs: int
    epochs_per_rate: int  # the learning rate is divided by ten after so many
    weight_decay: float
    batch_size: int  # over all processes
    image_size: int
    learning_rate: float = 0.01
    momentum: float = 0.9
    seed: int = 0


def recipe_for(network: str, imagenet: Imagenet) -> Recipe:
    epochs, per_rate, decay = (100, 30, 5e-4) if network == "alexnet_modified" else (180, 60, 1e-4)
    return Recipe(
        network=network,
        data=imagenet.path,
        epochs=imagenet.epochs or epochs,
        epochs_per_rate=per_rate,
        weight_decay=decay,
        batch_size=imagenet.batch_size,
        image_size=imagenet.image_size,
    )
