"""Several processes under `accelerate launch`, which take the same steps on different batches.

DistributedDataParallel wants one forward pass of one module for each backward pass, which a GAN's step is not.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed, nn


@contextmanager
def join_processes(device: str) -> Iterator[None]:
    """Also gives each process its own GPU. The launcher sets WORLD_SIZE, and a lone run is spared the import."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    from accelerate import PartialState

    state = PartialState(cpu=device == "cpu" or not torch.cuda.is_available())
    yield
    reduce_max(0)  # a barrier, but Accelerate's would look for a GPU for each process
    state.destroy_process_group()


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def get_rank() -> int:
    return distributed.get_rank() if get_world_size() > 1 else 0


def reduce_max(*values: float) -> list[float]:
    """Of each value, over the processes. They decide by this, so that none waits for a step that is not taken."""
    if get_world_size() == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()


def broadcast_weights(net: nn.Module) -> None:
    if get_world_size() > 1:
        from accelerate.utils import broadcast

        net.load_state_dict(broadcast({name: value.contiguous() for name, value in net.state_dict().items()}))


def average_gradients(net: nn.Module) -> None:
    if get_world_size() > 1:
        from accelerate.utils import reduce

        for gradient in (each.grad for each in net.parameters() if each.grad is not None):
            gradient.copy_(reduce(gradient.contiguous(), "mean"))
