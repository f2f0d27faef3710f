"""One resumable training loop for every network."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

_log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 100
_WARM_UP_SHARE = 0.04

type BatchLoss = Callable[[nn.Module, np.random.Generator, torch.device], Tensor]


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    batch_size: int
    compile: bool = False


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def as_tensor(values: object, device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(values)).to(device).float()


def load_weights[Network: nn.Module](network: Network, checkpoint: Path) -> Network:
    network.load_state_dict(torch.load(checkpoint, map_location="cpu")["network"])
    return network.eval()


def fit(network: nn.Module, batch_loss: BatchLoss, schedule: Schedule, checkpoint: Path) -> None:
    """Trains up to `schedule.steps`, going on from `checkpoint` if it exists.

    Each step seeds its own randomness, so a resumed run ends where an unbroken one would.
    """
    device = training_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(
        [
            {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": 0.05},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]
        _log.info("%s: resuming at step %d", checkpoint.stem, done)
    if schedule.compile:
        network.compile()

    losses, started_s = [], time.monotonic()
    for step in range(done + 1, schedule.steps + 1):
        torch.manual_seed(step)
        for group in optimiser.param_groups:
            group["lr"] = schedule.learning_rate * _one_cycle(step / (schedule.steps + 1))
        loss = batch_loss(network, np.random.default_rng(step), device)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimiser.step()
        losses.append(loss.item())
        if step % _CHECKPOINT_STEPS == 0 or step == schedule.steps:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            torch.save({**state, "step": step}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            _log.info(
                "%s: step %d of %d, loss %.4f, %.0f s",
                *(checkpoint.stem, step, schedule.steps, np.mean(losses)),
                time.monotonic() - started_s,
            )
            losses.clear()
    network.cpu().eval()


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("avx512_bf16", False)
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=bool(native))


def _one_cycle(progress: float) -> float:
    return min(progress / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * progress)) / 2
