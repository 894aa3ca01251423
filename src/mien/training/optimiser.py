"""Muon (Jordan et al. 2024) for hidden convolutions, Adam for the rest.

PyTorch's own Muon takes only matrices and always computes in bfloat16, which is slow on most processors.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mien.training.distributed import average_gradients
from mien.training.processor import choose_dtype

WARM_UP_STEPS = 30
DECAY_SHARE = 0.7

Loss = Tensor | Mapping[str, Tensor]  # a scalar, or several to add up


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    result = (matrix / (matrix.norm() + 1e-12)).to(choose_dtype())
    for _ in range(5):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445)
    return result


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: list[Tensor], weight_decay: float, momentum: float) -> None:
        super().__init__([{"params": parameters}], {"lr": 0.0, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            state["momentum"].lerp_(weight.grad, 1 - group["momentum"])
            ahead = weight.grad.lerp(state["momentum"], group["momentum"]).flatten(1)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            # This scale gives updates the size of Adam's, so that one rate serves both.
            weight.add_(orthogonalise(ahead).reshape(weight.shape), alpha=-group["lr"] * 0.2 * max(ahead.shape) ** 0.5)


class Optimiser:
    """Updates one network at a rate that warms up, holds, and falls to nothing as the time runs out."""

    def __init__(
        self,
        net: nn.Module,
        rate: float,
        weight_decay: float = 0.0,
        *,
        adam_only: bool = False,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        hidden: list[Tensor] = []
        rest: list[Tensor] = []
        for name, weight in net.named_parameters():
            is_hidden = weight.ndim == 4 and weight.shape[1] > 4 and "head" not in name
            (hidden if is_hidden and not adam_only else rest).append(weight)
        self.net, self.rate, self.steps, self.members = net, rate, 0, [self]
        self.parts = [Muon(hidden, weight_decay, betas[0]), torch.optim.Adam(rest, betas=betas, fused=True)]

    def update(self, loss: Loss, progress: float) -> None:
        self.backward(loss)
        self.step(progress)

    def backward(self, loss: Loss, *, keep_graph: bool = False) -> None:
        self.net.zero_grad()
        total = loss if isinstance(loss, Tensor) else torch.stack(list(loss.values())).sum()
        total.backward(inputs=[each for each in self.net.parameters() if each.requires_grad], retain_graph=keep_graph)

    def step(self, progress: float) -> None:
        average_gradients(self.net)
        if not nn.utils.clip_grad_norm_(self.net.parameters(), 10.0).isfinite():
            return
        self.steps += 1
        rate = self.rate * min(self.steps / WARM_UP_STEPS, 1.0) * min((1 - progress) / DECAY_SHARE, 1.0)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()

    def slow_down(self) -> None:
        for member in self.members:
            member.rate /= 2

    def collect_state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self.parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state(self, tensors: dict[str, Tensor], steps: int) -> None:
        for member in self.members:
            member.steps = steps
        for key, value in tensors.items():
            number, index, name = key.split(".")
            part = self.parts[int(number)]
            weight = part.param_groups[0]["params"][int(index)]
            # Fused updates need the state in the weight's own memory layout.
            part.state[weight][name] = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device)


class GanOptimisers(Optimiser):
    """A generator's optimiser and its critic's, saved as one."""

    def __init__(self, generator: Optimiser, critic: Optimiser) -> None:
        self.generator, self.critic = self.members = [generator, critic]
        self.parts = generator.parts + critic.parts

    def update_both(self, generator_loss: Loss, critic_loss: Loss, progress: float) -> None:
        """From one pass through both networks."""
        self.critic.backward(critic_loss, keep_graph=True)
        self.generator.update(generator_loss, progress)
        self.critic.step(progress)
