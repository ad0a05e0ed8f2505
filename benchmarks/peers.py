"""Other runtimes that answer from howsure's ONNX export. Each comes in the settings that may be its fastest."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from model.images.preprocessing import Pixels

Reader = Callable[[str], Pixels]
Answerer = Callable[[Sequence[str]], object]  # takes files, and returns when all have their verdicts
FOLDER_BATCH = 8


def _batches(files: Sequence[str], read: Reader, size: int) -> Iterator[NDArray[np.float32]]:
    for start in range(0, len(files), size):
        pixels = np.stack([read(file) for file in files[start : start + size]])
        yield np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / np.float32(255)


def onnx_runtime(export: Path, read: Reader) -> tuple[Answerer, list[Answerer]]:
    """Return the way to answer one photo at a time, and the ways to answer a folder."""
    session = onnxruntime.InferenceSession(export)

    def answer(files: Sequence[str], size: int) -> None:
        for images in _batches(files, read, size):
            session.run(None, {"images": images})

    return partial(answer, size=1), [partial(answer, size=size) for size in (1, FOLDER_BATCH)]


def openvino(export: Path, read: Reader, side: int, float32: bool) -> tuple[Answerer, list[Answerer]]:
    """Return the same for OpenVINO, which computes in bf16 where the CPU has it, unless `float32` is set."""
    import openvino as ov

    def compiled(size: int, hint: str) -> "ov.CompiledModel":
        core = ov.Core()
        graph = core.read_model(export)
        graph.reshape([size, 3, side, side])  # it is faster with a fixed shape
        precision = {"INFERENCE_PRECISION_HINT": "f32"} if float32 else {}
        return core.compile_model(graph, "CPU", {"PERFORMANCE_HINT": hint} | precision)

    def one_at_a_time(files: Sequence[str]) -> None:
        for images in _batches(files, read, 1):
            request.infer(images)

    def in_streams(files: Sequence[str], queue: "ov.AsyncInferQueue", size: int) -> None:
        for images in _batches(files, read, size):
            queue.start_async(images)
        queue.wait_all()

    request = compiled(1, "LATENCY").create_infer_request()
    queues = {size: ov.AsyncInferQueue(compiled(size, "THROUGHPUT")) for size in (1, FOLDER_BATCH)}
    return one_at_a_time, [partial(in_streams, queue=queue, size=size) for size, queue in queues.items()]
