"""A network compiled by OpenVINO, which is faster than torch on a CPU and gives the same output up to rounding."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from cbm_audit.core.errors import InputError, first_line
from cbm_audit.vision.deferred import torch

_ROUNDING = 1e-3  # relative to the output's norm
_HINTS = {"float32": "f32", "bfloat16": "bf16"}
_FIX = "Set runtime.engine to 'torch'."


def _import_openvino() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # or it reports its use to Intel
    try:
        import openvino
    except ImportError as error:
        raise InputError("runtime.engine is 'openvino', which isn't installed. Run `pip install openvino`.") from error
    return openvino


def _traceable(module: torch.nn.Module, forward: Callable[[torch.Tensor], torch.Tensor]) -> torch.nn.Module:
    class Traceable(torch.nn.Module):
        def forward(self, batch: torch.Tensor) -> torch.Tensor:
            return forward(batch)

    traceable = Traceable()
    traceable.add_module("network", module)  # a trace must own the weights that it meets
    return traceable.eval()


def compiled(
    module: torch.nn.Module,
    forward: Callable[[torch.Tensor], torch.Tensor],
    examples: list[torch.Tensor],
    threads: int,
    precision: str = "float32",
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Compile `forward` for batches of one image, so that `threads` threads may call it at once.

    It is traced on the first example. A trace can't follow a branch on the input, so the last one checks it.
    That check is in float32 whatever the `precision`, since the rounding of bfloat16 could hide a wrong trace.
    """
    openvino = _import_openvino()
    settings = {
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # other jobs share the machine
    }
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(_traceable(module, forward), examples[0], check_trace=False)
            converted = openvino.convert_model(traced, example_input=examples[0], input=list(examples[0].shape))
        models = {
            name: openvino.compile_model(converted, "CPU", settings | {"INFERENCE_PRECISION_HINT": _HINTS[name]})
            for name in {"float32", precision}
        }
    except Exception as error:
        raise InputError(f"OpenVINO can't compile this network ({first_line(error)}). {_FIX}") from error
    with torch.no_grad():
        expected = forward(examples[-1])
    found = torch.from_numpy(models["float32"](examples[-1].numpy())[0])
    if not (found - expected).norm() <= _ROUNDING * expected.norm():
        raise InputError(f"OpenVINO doesn't give this network's own output on a test image. {_FIX}")
    model, own = models[precision], threading.local()

    def run(batch: torch.Tensor) -> torch.Tensor:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        return torch.from_numpy(own.request.infer(batch.numpy())[0])

    return run
