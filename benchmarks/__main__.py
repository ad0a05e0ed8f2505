"""`python -m benchmarks [NAME...]` measures howsure and each peer in turn, and prints a Markdown table."""

import sys

import torch

from benchmarks import inference, scaling, serving, training_speed
from model.device import describe, fast_dtype

BENCHMARKS = {
    "serving": serving.beside_stock,
    "start": serving.start_up,
    "soak": serving.soak,
    "network": inference.on_cpu,
    "gpu": inference.on_gpu,
    "streaming": scaling.streaming,
    "loading": scaling.loading,
    "training": training_speed.training,
}


def main(names: list[str]) -> None:
    if not set(names) <= set(BENCHMARKS):
        raise SystemExit(f"choose from {', '.join(BENCHMARKS)}")
    cpu = torch.device("cpu")
    print(f"{describe(cpu, fast_dtype(cpu))}; torch {torch.__version__}\n")
    print("| What | howsure | Beside | Theirs | Ratio |\n|---|--:|---|--:|--:|")
    for name, benchmark in BENCHMARKS.items():
        if name in names or not names:
            for row in benchmark():
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
