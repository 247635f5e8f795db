"""ImageNet batches that depend on the epoch alone, not on the number of processes or on restarts."""

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from striate.errors import StriateError, reading
from striate.features.source import IMAGENET
from striate.training.recipes import Recipe

_TO_TENSOR = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(*IMAGENET)]


class _SeededFolder(ImageFolder):
    epoch = 0

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with torch.random.fork_rng(devices=[]), reading(self.samples[index][0], "an image"):
            torch.default_generator.manual_seed(self.epoch * len(self) + index)
            return super().__getitem__(index)


class ImagenetData:
    """One process's share of each batch."""

    def __init__(self, recipe: Recipe, rank: int, processes: int, workers: int) -> None:
        self.recipe, self.rank, self.processes, self.workers = recipe, rank, processes, workers
        size = recipe.image_size
        augment = [v2.RandomResizedCrop(size), v2.RandomRotation([-10, 10]), v2.RandomHorizontalFlip()]
        centre = [v2.Resize(size * 256 // 224), v2.CenterCrop(size)]
        with reading(recipe.data, "ImageNet (train/ and val/, each with one folder a class)"):
            self.train, self.val = (
                _SeededFolder(recipe.data / part, v2.Compose([*steps, v2.ToImage(), *_TO_TENSOR]))
                for part, steps in (("train", augment), ("val", centre))
            )
        if self.train.classes != self.val.classes:
            raise StriateError(f"{recipe.data}: train/ and val/ must hold the same class folders.")
        if recipe.batch_size % processes or recipe.batch_size > len(self.train):
            raise StriateError(
                f"imagenet: batch_size ({recipe.batch_size}) must be a multiple of processes ({processes}) "
                f"and at most the number of training images ({len(self.train):,})."
            )

    def training_batches(self, epoch: int) -> DataLoader:
        self.train.epoch = epoch
        order = torch.randperm(len(self.train), generator=torch.Generator().manual_seed(epoch))
        whole = order[: len(order) // self.recipe.batch_size * self.recipe.batch_size]
        return self._loader(self.train, whole.tolist())

    def validation_batches(self) -> DataLoader:
        return self._loader(self.val, list(range(len(self.val))))

    def _loader(self, images: ImageFolder, order: list[int]) -> DataLoader:
        return DataLoader(
            images,
            self.recipe.batch_size // self.processes,
            sampler=order[self.rank :: self.processes],
            num_workers=self.workers,
            pin_memory=torch.cuda.is_available(),
        )
