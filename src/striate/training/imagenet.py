"""Training on ImageNet, in one process or several under torchrun, resuming from the last whole epoch."""

import os
from collections import OrderedDict
from pathlib import Path

import torch
from torch import distributed, nn

from striate.errors import StriateError
from striate.features.architectures import ARCHITECTURES
from striate.features.networks import convolutional_part
from striate.progress import log, progress
from striate.storage import replacing
from striate.training.data import ImagenetData
from striate.training.recipes import Recipe


def classifier(recipe: Recipe) -> nn.Module:
    """The whole network, initialised as the paper's."""
    torch.manual_seed(recipe.seed)
    features = convolutional_part(ARCHITECTURES[recipe.network], "kaiming")
    side = 9 if recipe.network == "alexnet_modified" else 7
    linear = [nn.Linear(512 * side**2, 4096), nn.Linear(4096, 4096), nn.Linear(4096, 1000)]
    for layer in linear:
        nn.init.normal_(layer.weight, std=0.01)
        nn.init.zeros_(layer.bias)
    head = nn.Sequential(linear[0], nn.ReLU(), nn.Dropout(), linear[1], nn.ReLU(), nn.Dropout(), linear[2])
    parts = {"features": features, "avgpool": nn.AdaptiveAvgPool2d(side), "flatten": nn.Flatten()}
    return nn.Sequential(OrderedDict(parts | {"classifier": head}))


def train(
    network: nn.Module, recipe: Recipe, checkpoint: Path, device: torch.device, workers: int = 0
) -> list[dict[str, float]]:
    """Train in place, and return each epoch's loss and top-1 accuracy."""
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    on_gpu = device.type == "cuda"
    data = ImagenetData(recipe, rank, processes, workers)
    if on_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        torch.backends.cudnn.benchmark = True
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(
        network.parameters(), recipe.learning_rate, recipe.momentum, weight_decay=recipe.weight_decay
    )
    scaler = torch.GradScaler(device.type, enabled=on_gpu)

    history: list[dict[str, float]] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(saved["state_dict"])
        optimiser.load_state_dict(saved["optimiser"])
        if on_gpu and saved["scaler"]:
            scaler.load_state_dict(saved["scaler"])
        history = saved["history"]
        log.info("Resuming after epoch %d.", len(history))

    model = network
    if processes > 1:
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        model = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)

    for epoch in range(len(history), recipe.epochs):
        torch.manual_seed(recipe.seed + epoch * processes + rank)  # for dropout
        optimiser.param_groups[0]["lr"] = recipe.learning_rate / 10 ** (epoch // recipe.epochs_per_rate)
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        model.train()
        batches = data.training_batches(epoch)
        for images, labels in progress(f"epoch {epoch + 1}", batches, disable=rank > 0):
            optimiser.zero_grad()
            with torch.autocast(device.type, enabled=on_gpu):
                loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            totals[0] += loss.detach() / (len(batches) * processes)

        network.eval()
        with torch.no_grad(), torch.autocast(device.type, enabled=on_gpu):
            for images, labels in data.validation_batches():
                totals[1] += (network(images.to(device)).argmax(1) == labels.to(device)).sum()
        if processes > 1:
            distributed.all_reduce(totals)
        if not totals[0].isfinite():
            raise StriateError(f"Training {recipe.network} diverged in epoch {epoch + 1}.")
        history.append({"epoch": epoch + 1, "loss": totals[0].item(), "top1": totals[1].item() / len(data.val)})
        if rank == 0:
            log.info("epoch %(epoch)d: loss %(loss).4f, top-1 %(top1).4f", history[-1])
            state = {"state_dict": network.state_dict(), "optimiser": optimiser.state_dict()}
            with replacing(checkpoint) as partial:
                torch.save(state | {"scaler": scaler.state_dict(), "history": history}, partial)

    if processes > 1:
        distributed.destroy_process_group()
    return history
