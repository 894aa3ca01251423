"""Several processes under `accelerate launch`, which take the same steps on different batches."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Also gives each process its own GPU. The launcher sets WORLD_SIZE, and a lone run is spared the import."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    from accelerate import PartialState

    state = PartialState(cpu=device == "cpu" or not torch.cuda.is_available())
    yield
    greatest(0)  # a barrier, but Accelerate's would look for a GPU for each process
    state.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def greatest(*values: float) -> list[float]:
    """Of each value, over the processes. They decide by this, so that none waits for a step that is not taken."""
    if size() == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()


@torch.no_grad()
def copy_leader(net: nn.Module) -> None:
    for tensor in net.state_dict().values() if size() > 1 else ():
        distributed.broadcast(shared := tensor.contiguous(), 0)
        tensor.copy_(shared)


def average_gradients(parameters: Iterable[Tensor]) -> None:
    if size() == 1:
        return
    weights = [each for each in parameters if each.requires_grad]
    shared = torch.cat([(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in weights])
    distributed.all_reduce(shared)
    for weight, mean in zip(weights, (shared / size()).split([each.numel() for each in weights]), strict=True):
        weight.grad = torch.empty_like(weight).copy_(mean.view(weight.shape))
