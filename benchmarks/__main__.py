"""`python -m benchmarks [NAME...]` measures howsure and each peer in turn, and prints a Markdown table."""

import sys
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks import browser, inference, scaling, serving, teaching
from benchmarks.measure import rows_of
from model.device import describe, training_dtype

BENCHMARKS = {
    "shipped": inference.shipped,
    "pretrained": inference.pretrained,
    "precision": inference.precision,
    "phone": inference.phone_photos,
    "gpu": inference.on_gpu,
    "clients": serving.clients,
    "page": serving.pretrained_page,
    "classes": serving.many_classes,
    "browser": browser.slow_line,
    "agreement": browser.agreement,
    "live": browser.live,
    "scale": scaling.scale,
    "heads": scaling.heads,
    "label": teaching.labelling,
    "pile": teaching.large_folder,
    "order": teaching.order,
    "habits": teaching.honest_accuracy,
    "sorting": teaching.sorting,
}


def main(names: list[str]) -> None:
    if not set(names) <= set(BENCHMARKS):
        raise SystemExit(f"choose from {', '.join(BENCHMARKS)}")
    cpu = torch.device("cpu")
    print(f"{describe(cpu, training_dtype(cpu))}; torch {torch.__version__}\n")
    print("| What | howsure | Beside | Theirs | Ratio |\n|---|--:|---|--:|--:|")
    # Each has a process of its own, since allocator settings and thread pools would carry over to the next.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in names or BENCHMARKS:
            for row in pool.submit(rows_of, BENCHMARKS[name]).result():
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
