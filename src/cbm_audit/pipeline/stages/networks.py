"""What the stages that run a network share. torch is imported only when there is work to do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from cbm_audit.io.atomic import write_text
from cbm_audit.io.store_writer import StoreWriter
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import runtime_of

if TYPE_CHECKING:
    from cbm_audit.vision.encoders import Network
    from cbm_audit.vision.runtime import Runner


def load_network(spec: Any, job: Job) -> "Network":
    from cbm_audit.vision import networks
    from cbm_audit.vision.runtime import loading

    if isinstance(spec, s.ConvNet):
        return networks.load_convnet(job.input("weights") / "weights.safetensors")
    with loading(getattr(spec, "model", None) or getattr(spec, "factory", None) or spec.repository):
        if isinstance(spec, s.OpenClipWeights):
            return networks.load_open_clip(str(spec.model), spec.pretrained)
        if isinstance(spec, s.Dinov3Weights):
            return networks.load_dinov3(str(spec.repository), spec.weights, spec.backbone_weights)
        if isinstance(spec, s.CustomBackbone):
            return networks.load_custom(spec.factory, spec.weights)
        return (networks.load_timm if spec.kind == "timm" else networks.load_transformers)(str(spec.model))


@contextmanager
def running(job: Job, precision: str) -> Iterator["Runner"]:
    from cbm_audit.vision.runtime import Runner, claim_device

    runtime = runtime_of(job)
    with claim_device(runtime.device) as device:
        print(f"Running on {device} in {precision}.", flush=True)
        yield Runner(device, precision, runtime.batch_size, job.threads)


def fill(job: Job, writer: StoreWriter, compute: Callable[[list[slice]], Iterator[np.ndarray]]) -> None:
    """Write the whole store, or this job's shard of it."""
    if "shard" in job.context:
        writer.write_shard(compute, *job.context["shard"])
        write_text(job.output, "")
    else:
        writer.write(compute)
