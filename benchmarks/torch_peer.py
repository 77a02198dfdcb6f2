"""How much sooner chyll reaches the paper's torus error than the paper's method in PyTorch.

Usage: python benchmarks/torch_peer.py [BATCH] [MINUTES]
It needs `pip install torch torchdiffeq`. The peer has the choices of chyll's `recipe="paper"` and
the published count of updates. Only its encoder's and flow's training is timed: its decoder and
its tests, of which there is one every 10 s, are free.
"""

import sys
import time
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torchdiffeq import odeint, odeint_adjoint

import chyll
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.latent.paper import CURRICULUM, PAPER_EFFORTS
from chyll.systems.catalogue import record

GOAL = 0.0165
RECIPE = PAPER_EFFORTS["thorough"]
BETWEEN_TESTS = 10  # seconds


def network(*sizes: int, gain: float) -> nn.Sequential:
    layers = [nn.Linear(*pair) for pair in pairwise(sizes)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
        nn.init.normal_(layer.bias, std=0.3)
    for values in layers[-1].parameters():
        values.data *= gain
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


class Peer(nn.Module):
    """Called as torchdiffeq calls a field. `step` is one sample, in units of unit speed."""

    def __init__(self, step: float) -> None:
        super().__init__()
        self.encoder = network(2, 64, 64, 64, 4, gain=0.5)
        self.field = network(4, 64, 64, 4, gain=0.05)
        self.scale = nn.Parameter(torch.ones(()))
        self.step = step

    def forward(self, _: Tensor, z: Tensor) -> Tensor:
        return self.field(z)

    def loss(self, x: Tensor, jumps: Tensor) -> Tensor:
        """Equation 3, for states (T + 1, batch, 2)."""
        codes, t = self.encoder(x), self.step * torch.arange(len(x))
        flowing = tuple(self.field.parameters())
        path = odeint_adjoint(self, codes[0], t, method="rk4", adjoint_params=flowing)
        gaps = codes.diff(dim=0).square().mean(dim=-1)
        probes = x[:: RECIPE.thinning].reshape(-1, 2)
        slopes = torch.vmap(torch.func.jacfwd(self.encoder))(probes)
        return (
            (path - codes)[1:].square().mean()
            + RECIPE.gluing * (gaps * jumps).sum() / jumps.sum().clamp(min=1)
            + RECIPE.conformal * (self.scale * torch.eye(2) - slopes.mT @ slopes).square().mean()
            + RECIPE.collapse * (RECIPE.least_variance - codes.var(dim=(0, 1))).relu().sum()
        )


def updates(peer: Peer, x: Tensor, jumps: Tensor, batch: int) -> Iterator[int]:
    """Yields the horizon after each update."""
    for horizon, times in CURRICULUM:
        count = times * RECIPE.updates
        adam = torch.optim.Adam(peer.parameters())
        for done in (np.arange(count) + 1) / (count + 1):
            runs = torch.randint(len(x), (batch,))
            rows = (
                torch.randint(x.shape[1] - horizon, (batch,)) + torch.arange(horizon + 1)[:, None]
            )
            rate = RECIPE.rate * min(done / 0.03, 1) * (1 + np.cos(np.pi * done)) / 2
            descend(adam, peer.loss(x[runs, rows], jumps[runs, rows[:-1]]), rate)
            yield horizon


def descend(adam: torch.optim.Adam, loss: Tensor, rate: float) -> None:
    (group,) = adam.param_groups
    group["lr"] = rate
    adam.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(group["params"], 1.0)
    adam.step()


def predictions(peer: Peer, decoder: nn.Module, x: Tensor, test: Tensor) -> Tensor:
    """The decoder goes on from its last fit."""
    adam, states = torch.optim.Adam(decoder.parameters()), x.reshape(-1, 2)
    for left in np.linspace(1, 0, 1000):
        noisy = states[torch.randint(len(states), (256,))] + 0.01 * torch.randn(256, 2)
        descend(adam, (decoder(peer.encoder(noisy).detach()) - noisy).square().mean(), 2e-3 * left)
    with torch.no_grad():
        t = peer.step * torch.arange(test.shape[1])
        return decoder(odeint(peer, peer.encoder(test[:, 0]), t, method="rk4")).swapaxes(0, 1)


def time_peer(training: list, test: list, batch: int, limit: float) -> tuple[float, float]:
    """The seconds of training until the goal or the limit, and the least MSE by then."""
    torch.manual_seed(0)
    states = np.array([run.x for run in training])
    mean, deviation = states.mean(axis=(0, 1)), states.std(axis=(0, 1))
    x, truth = (
        torch.tensor((np.array([run.x for run in runs]) - mean) / deviation).float()
        for runs in (training, test)
    )
    jumps = torch.tensor(np.array(two_sigma_flags(training)))
    peer = Peer(float(x.diff(dim=1)[~jumps].square().sum(dim=-1).mean().sqrt()))
    decoder = network(4, *[128] * 8, 2, gain=0.1)
    work, seconds, least = updates(peer, x, jumps.float(), batch), 0.0, np.inf
    horizon: int | None = 0
    while horizon is not None and seconds < limit and least > GOAL:
        started = time.perf_counter()
        while horizon is not None and time.perf_counter() < started + BETWEEN_TESTS:
            horizon = next(work, None)
        seconds += time.perf_counter() - started
        miss = (predictions(peer, decoder, x, truth) - truth)[:, 1:].numpy() * deviation
        least = min(least, mse := float(np.mean(miss**2)))
        print(f"Peer after {seconds:.0f} s, at horizon {horizon}: MSE {mse:.3g}", flush=True)
    return seconds, least


def main() -> None:
    batch = int(sys.argv[1]) if sys.argv[1:] else 64
    minutes = float(sys.argv[2]) if sys.argv[2:] else 30
    runs = record("torus", runs=1000, steps=500).runs
    training, test = [run[:201] for run in runs[:800]], list(runs[800:])
    started = time.perf_counter()
    model = chyll.fit(training, effort="quick", verbose=False)
    own = time.perf_counter() - started
    mse = chyll.evaluate(model, test).mse
    print(f"chyll, at the quick effort, after {own:.1f} s: MSE {mse:.3g}", flush=True)
    if mse > GOAL:
        sys.exit(f"chyll has not reached {GOAL}.")
    seconds, least = time_peer(training, test, batch, 60 * minutes)
    bound = "" if least <= GOAL else f"at least, as the peer's best was {least:.3g}, "
    print(f"chyll reached {GOAL} {bound}{seconds / own:.1f} times sooner.")


if __name__ == "__main__":
    main()
