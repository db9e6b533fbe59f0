"""What `precision: auto` means on this machine."""

from __future__ import annotations

from cbm_audit.vision.deferred import torch

# Set this attribute on a part of a network that is called with autocast off.
KEEP_FLOAT32 = "keep_float32"
_HALF_TOLERANCES = {"float16": 0.01, "bfloat16": 0.05}


def tolerance_of(precision: str) -> float:
    """Return the relative difference in a network's output that another device or batch size can explain."""
    return _HALF_TOLERANCES.get(precision, 0.001)


def fastest_precision(device: str) -> str:
    """Return bfloat16 where the hardware has instructions for it, since emulated it is slower than float32."""
    if device == "cuda":
        fast = torch.cuda.get_device_capability()[0] >= 8
    else:
        tests = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")  # private, so they may go
        fast = device == "cpu" and any(getattr(torch.cpu, test, bool)() for test in tests)
    return "bfloat16" if fast else "float32"


def hold_in_bfloat16(module: torch.nn.Module) -> None:
    """Round once the weights that autocast would round for every batch. Norms and embeddings stay in float32."""
    if type(module) in (torch.nn.Linear, torch.nn.Conv2d):
        module.bfloat16()
    for child in module.children():
        if not getattr(child, KEEP_FLOAT32, False):
            hold_in_bfloat16(child)
