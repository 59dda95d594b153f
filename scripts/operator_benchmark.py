#!/usr/bin/env python3
"""Times each operator beside its PyTorch twin, and prints a Markdown table and a summary.

    operator_benchmark.py [WORD ...]

A word selects a topic in tests/fixtures/operators, or else the benchmarks whose names contain it: `update`
selects the optimizers. Times are medians, in f32. PyTorch's is that of its better image layout, or of the
quicker of its foreach and fused updates. A ratio above 1 is in nnc's favour.

Both ways, each side ends with a gradient for every input, laid out like that input: PyTorch runs backward()
on leaves, which copies a gradient that would otherwise be a strided view, or shared with another tensor.

Copy speed compares nnc with PyTorch's copy of as many bytes as the operator has to read and write, once
each and in whole cache lines. The copy is timed anew for each row, since a shared machine's speed drifts.
"""

import argparse
import ctypes
import functools
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmark import ROOT, figure, output_of
from update_twins import UPDATES, Update

sys.path.append(str(ROOT / "tests/fixtures"))
from operator_case import (
    Benchmark,
    Input,
    Loss,
    Parameters,
    as_inputs,
    cfg_text,
    load_topic,
    results_of,
    topics,
)

SIZES = ("small", "large")
WARM_UP_SHARE, MIN_STEPS = 0.15, 3
COPY_SPEED_GOAL = 0.7


@dataclass
class Row:
    name: str
    nnc: float  # seconds
    pytorch: float | None
    copy_speed: float | None
    is_free: bool  # nnc has nothing to do, so a ratio would only swell the mean

    def ratio(self) -> float | None:
        return None if self.pytorch is None or self.is_free else self.pytorch / self.nnc


def keep_freed_memory() -> None:
    """Otherwise PyTorch's time for a large tensor is mostly that of the system's page faults."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def median_seconds(step: Callable[[], object], seconds: float) -> float:
    def times(limit: float, least: int) -> list[float]:
        marks = [time.perf_counter()]
        while len(marks) <= least or marks[-1] - marks[0] < limit:
            step()
            marks.append(time.perf_counter())
        return [after - before for before, after in itertools.pairwise(marks)]

    times(seconds * WARM_UP_SHARE, 1)
    return statistics.median(times(seconds, MIN_STEPS))


def copy_seconds(moved_bytes: int, seconds: float) -> float:
    source, target = torch.ones(moved_bytes // 8), torch.ones(moved_bytes // 8)
    return median_seconds(lambda: target.copy_(source), seconds / 2)


def size_of(tensors: list[Tensor]) -> int:
    return sum(4 * tensor.numel() for tensor in tensors)


def random_tensor(item: Input) -> Tensor:
    if item.values is not None:
        return item.values.float().clone()
    values = torch.empty(item.shape).uniform_(item.low, item.high)
    return values.floor() if item.whole else values


class Twin:
    """The reference, with its tensors in one layout."""

    def __init__(self, benchmark: Benchmark, size: int, channels_last: bool) -> None:
        def arranged(tensor: Tensor, image: bool = True) -> Tensor:
            moves = channels_last and image and tensor.dim() == 4
            return tensor.float().contiguous(memory_format=torch.channels_last) if moves else tensor.float()

        self.benchmark, self.p = benchmark, Parameters(1, arranged)
        self.tensors = [
            arranged(random_tensor(item), item.image).requires_grad_(item.gradient)
            for item in inputs_of(benchmark, size)
        ]
        self.tensors += [random_tensor(item) for item in as_inputs(benchmark.targets[size])]
        saved: list[Tensor] = []
        self.p.training = True
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            results = results_of(benchmark.reference, self.p, self.tensors)
        self.gradients = [torch.rand_like(end) for end in self.ends() if end.requires_grad]
        parameters = list(self.p.tensors.values())
        self.leaves = [tensor for tensor in self.tensors + parameters if tensor.requires_grad]

        read = int(size_of(self.tensors) * benchmark.share_read) + size_of(parameters)
        outputs = [result.output if isinstance(result, Loss) else result for result in results]
        # An output that is an input itself, as that of some losses, is not written.
        written = size_of([output for output in outputs if not any(output is x for x in self.tensors)])
        self.forward_bytes = read + written
        self.backward_bytes = size_of(self.gradients) + size_of(self.leaves) + min(size_of(saved), read)

    def ends(self) -> list[Tensor]:
        results = results_of(self.benchmark.reference, self.p, self.tensors)
        return [result.losses if isinstance(result, Loss) else result for result in results]

    def forward_and_backward(self) -> None:
        ends = [end for end in self.ends() if end.requires_grad]
        for leaf in self.leaves:
            leaf.grad = None
        torch.autograd.backward(ends, self.gradients)

    def seconds(self, backward: bool, limit: float) -> float:
        self.p.training = backward
        forward = functools.partial(self.benchmark.reference, self.p, *self.tensors)
        with torch.set_grad_enabled(backward):
            return median_seconds(self.forward_and_backward if backward else forward, limit)


def inputs_of(benchmark: Benchmark, size: int) -> list[Input]:
    return as_inputs((benchmark.small, benchmark.large)[size])


def bench(cfg_contents: str, flags: list[str], options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("w", suffix=".cfg") as cfg:
        cfg.write(cfg_contents)
        cfg.flush()
        command = [str(options.nnc), "bench", cfg.name, "--json", "--seconds", str(options.seconds)]
        return dict(json.loads(output_of(command + flags, {})))


def time_nnc(
    benchmark: Benchmark, size: int, backward: bool, options: argparse.Namespace
) -> tuple[float, bool]:
    """Also returns whether no layer had anything to do."""
    inputs = inputs_of(benchmark, size)
    layers = benchmark.layers if isinstance(benchmark.layers, str) else benchmark.layers[size]
    cfg = cfg_text(layers, inputs, [item.image for item in inputs], marks_indices=True)
    flags = ["--bare", "--layers", "--batch", str(inputs[0].shape[0])] + ["--predict"] * (not backward)
    result = bench(cfg, flags, options)
    return result["step_ms"] / 1e3, all(layer["fused"] for layer in result["layers"])


def measure(benchmark: Benchmark, size: int, options: argparse.Namespace) -> Iterator[Row]:
    has_image = any(item.image and len(item.shape) == 4 for item in inputs_of(benchmark, size))
    twins = [Twin(benchmark, size, channels_last) for channels_last in (False, True)[: 1 + has_image]]
    for backward in (False, True)[: 1 + bool(twins[0].gradients)]:
        nnc, is_free = time_nnc(benchmark, size, backward, options)
        row = Row(
            f"{benchmark.name}, {SIZES[size]}, {'both ways' if backward else 'forward'}",
            nnc,
            None,
            None,
            is_free,
        )
        if benchmark.memory_bound and SIZES[size] == "large" and not is_free:
            moved = twins[0].forward_bytes + backward * twins[0].backward_bytes
            row.copy_speed = copy_seconds(moved, options.seconds) / nnc
        if benchmark.has_twin:
            row.pytorch = min(twin.seconds(backward, options.seconds / len(twins)) for twin in twins)
        yield row


def measure_update(update: Update, size: int, options: argparse.Namespace) -> Iterator[Row]:
    nnc = bench(update.cfg(size), ["--update"], options)["step_ms"] / 1e3
    pytorch = min(median_seconds(update.step(size, form), options.seconds) for form in update.forms)
    is_large = SIZES[size] == "large"
    copy_speed = copy_seconds(update.moved_bytes(size), options.seconds) / nnc if is_large else None
    yield Row(f"{update.name}, {SIZES[size]}", nnc, pytorch, copy_speed, is_free=False)


def print_row(row: Row) -> None:
    ratio = row.ratio()
    cells = (
        row.name,
        figure(row.nnc * 1e6),
        figure(row.pytorch * 1e6) if row.pytorch else "",
        f"{ratio:.2f}" if ratio else "free" * row.is_free,
        f"{row.copy_speed:.0%}" if row.copy_speed else "",
    )
    print("|", " | ".join(cells), "|", flush=True)


def print_summary(rows: list[Row]) -> None:
    ratios = sorted((ratio, row.name) for row in rows if (ratio := row.ratio()))
    if ratios:
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        slower = sum(ratio < 1 for ratio, _ in ratios)
        print(f"\nGeometric mean: {mean:.2f}. Slower than PyTorch: {slower} of {len(ratios)}. The worst:\n")
        print("\n".join(f"- {name}: {ratio:.2f}" for ratio, name in ratios[:5]))
    speeds = sorted((row.copy_speed, row.name) for row in rows if row.copy_speed)
    if speeds:
        short = sum(speed < COPY_SPEED_GOAL for speed, _ in speeds)
        print(f"\nBelow {COPY_SPEED_GOAL:.0%} of the copy speed: {short} of {len(speeds)}. The worst:\n")
        print("\n".join(f"- {name}: {speed:.0%}" for speed, name in speeds[:5]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD")
    parser.add_argument("--size", choices=SIZES, help="default: both")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each measurement; default: 0.15")
    parser.add_argument("--nnc", type=Path, default=ROOT / "nnc", help="default: this checkout's")
    options = parser.parse_args()
    options.nnc = options.nnc.resolve()
    parts_of_names = set(options.words) - set(topics())
    chosen = [
        functools.partial(measure, benchmark)
        for topic in topics()
        for benchmark in load_topic(topic).BENCHMARKS
        if topic in options.words or any(part in benchmark.name for part in parts_of_names)
    ]
    chosen += [
        functools.partial(measure_update, update)
        for update in UPDATES
        if any(part in update.name for part in parts_of_names)
    ]
    if not chosen:
        sys.exit(f"no benchmark has such a name, and the topics are {', '.join(topics())}")
    keep_freed_memory()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads.\n")
    print("| operator | nnc, µs | PyTorch, µs | ratio | copy speed |\n|---|--:|--:|--:|--:|")
    rows = []
    for measure_at, size in itertools.product(chosen, range(len(SIZES))):
        for row in measure_at(size, options) if options.size in (None, SIZES[size]) else ():
            print_row(row)
            rows.append(row)
    print_summary(rows)


if __name__ == "__main__":
    main()
