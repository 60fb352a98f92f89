"""Muon (Jordan et al. 2024) for the matrices, and Adam for the other weights.

On these small networks it needs far fewer steps than Adam alone. PyTorch's own Muon computes in
bfloat16, which most processors only emulate.
"""

import torch
from torch import Tensor, nn

RATE, DECAY, MOMENTUM, WARM_UP = 0.01, 0.03, 0.9, 100


def _orthogonal(matrix: Tensor) -> Tensor:
    """Bring every singular value near one, by five steps of Newton and Schulz."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T * (len(matrix) / matrix.shape[1]) ** 0.5
    x = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(
            x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Optimiser:
    """Follows the gradients of a network, at a rate that falls to zero at the end."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self.n_steps = network, 0
        weights = {p: p.ndim == 2 and min(p.shape) > 1 for p in network.parameters()}
        self.momenta = {p: torch.zeros_like(p) for p, is_matrix in weights.items() if is_matrix}
        others = [p for p, is_matrix in weights.items() if not is_matrix]
        self.adam = torch.optim.Adam(others, fused=True)

    @torch.no_grad()
    def step(self, done: float) -> None:
        """Take one step and clear the gradients, when this share of the training is `done`."""
        self.n_steps += 1
        rate = RATE * min(self.n_steps / WARM_UP, 1, (1 - done) / 0.7)
        nn.utils.clip_grad_norm_(self.network.parameters(), 1, error_if_nonfinite=True)
        for weights, momentum in self.momenta.items():
            momentum.lerp_(weights.grad, 1 - MOMENTUM)
            update = _orthogonal(weights.grad.lerp(momentum, MOMENTUM))
            weights.mul_(1 - rate * DECAY).sub_(update, alpha=rate)
        self.adam.param_groups[0]["lr"] = rate / 2
        self.adam.step()
        self.network.zero_grad()
