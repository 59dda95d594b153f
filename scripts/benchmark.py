#!/usr/bin/env python3
"""Times nnc and its peers in turn, in one run, and prints the ratios as Markdown tables.

    benchmark.py run NETS... --peer torch_peer.py --python PEERS/bin/python --json results.json
    benchmark.py show results.json --svg chart.svg

NETS are cfg files, or folders of them. Each side's figure is its best over the rounds, and for the peer also
over its modes. A ratio above 1 is in nnc's favour.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from chart import bar_chart

ROOT = Path(__file__).resolve().parent.parent

AVX2_ONLY = {
    "NNC_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
# Left over in the caller's environment, these would slow one side.
CLEARED = {*AVX2_ONLY, "OPENBLAS_L2_SIZE"}


@dataclass(frozen=True)
class Job:
    title: str
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    device: str = "cpu"
    peer: str = "PyTorch"
    peer_arguments: tuple[str, ...] = ()
    peer_mode: str | None = None
    measure: str = "step_ms"
    unit: str = "ms"


JOBS = {
    "train": Job("Training, f32"),
    "avx2": Job("Training, f32, AVX2 only", environment=AVX2_ONLY),
    "bf16": Job("Training, bf16", ("--precision", "bf16")),
    "memory": Job(
        "Peak memory in training", peer_arguments=("--default-malloc",), measure="peak_rss_mib", unit="MiB"
    ),
    "predict": Job(
        "Prediction, batch 1", ("--predict", "--batch", "1"), peer="ONNX Runtime", peer_mode="onnxruntime"
    ),
    "cuda": Job("Training on the GPU, bf16", ("--precision", "bf16"), device="cuda"),
}
CPU_JOBS = [name for name, job in JOBS.items() if job.device == "cpu"]


@dataclass
class Result:
    job: str
    net: str
    batch: int
    nnc: list[float]
    peer: dict[str, list[float]]

    def best_mode(self) -> str:
        return min(self.peer, key=lambda mode: min(self.peer[mode]))

    def ratio(self, mode: str | None = None) -> float:
        return min(self.peer[mode or self.best_mode()]) / min(self.nnc)


def output_of(command: list[str], variables: dict[str, str]) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in CLEARED} | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}{' '.join(command)} ended with status {done.returncode}")
    return done.stdout.strip()


def bench(command: list[str], job: Job, options: argparse.Namespace) -> list[dict[str, Any]]:
    command = [*command, *job.arguments, "--device", job.device, "--seconds", str(options.seconds)]
    lines = output_of(command, job.environment).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def compare(job_name: str, net: Path, options: argparse.Namespace) -> Result:
    job = JOBS[job_name]
    modes = [job.peer_mode] if job.peer_mode else options.modes.split(",")
    # Peak memory is a whole process's, so there each mode gets its own.
    groups = [",".join(modes)] if job.measure == "step_ms" else modes
    result = Result(job_name, net.stem, 0, [], {mode: [] for mode in modes})
    for _ in range(options.rounds):
        [ours] = bench([str(options.nnc.resolve()), "bench", str(net), "--json"], job, options)
        result.batch = ours["batch"]
        result.nnc.append(ours[job.measure])
        for group in groups:
            peer = [options.python, str(options.peer), str(net), "--modes", group, *job.peer_arguments]
            for theirs in bench(peer, job, options):
                if theirs["batch"] != ours["batch"]:
                    sys.exit(f"{net}: nnc ran a batch of {ours['batch']}, the peer one of {theirs['batch']}")
                result.peer[theirs["mode"]].append(theirs[job.measure])
    return result


def describe_machine(options: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "CPU")
    module_names = {"PyTorch": "torch", "ONNX Runtime": "onnxruntime"}
    parts = [f"{len(os.sched_getaffinity(0))} cores of {processor}"]
    if "cuda" in options.jobs:
        parts.append(output_of(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"], {}))
    for peer in dict.fromkeys(JOBS[name].peer for name in options.jobs):
        program = f"import {module_names[peer]} as peer; print(peer.__version__)"
        parts.append(f"{peer} {output_of([options.python, '-c', program], {})}")
    return ", ".join(parts)


def by_job(results: list[Result]) -> Iterator[tuple[Job, list[Result]]]:
    for name in dict.fromkeys(result.job for result in results):
        yield JOBS[name], [result for result in results if result.job == name]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def print_tables(machine: str, results: list[Result]) -> None:
    print(f"{machine}.")
    for job, rows in by_job(results):
        print(f"\n### {job.title}\n")
        print(f"| net | batch | nnc, {job.unit} | {job.peer}, {job.unit} | its best mode | ratio |")
        print("|---|--:|--:|--:|---|--:|")
        for row in rows:
            mode = row.best_mode()
            cells = (row.net, row.batch, figure(min(row.nnc)), figure(min(row.peer[mode])), mode)
            print("|", " | ".join(map(str, cells)), f"| {row.ratio():.2f} |")
        ratios = [row.ratio() for row in rows]
        print(f"| **geometric mean** | | | | | **{statistics.geometric_mean(ratios):.2f}** |")
        print(f"| **minimum** | | | | | **{min(ratios):.2f}** |")
        if all("eager" in row.peer for row in rows):
            against_eager = statistics.geometric_mean(row.ratio("eager") for row in rows)
            print(f"| **geometric mean against eager** | | | | | **{against_eager:.2f}** |")


def run(options: argparse.Namespace) -> None:
    nets = [net for path in options.nets for net in (sorted(path.glob("*.cfg")) if path.is_dir() else [path])]
    if not nets:
        sys.exit("there is no cfg file in those folders")
    machine = describe_machine(options)
    results = []
    for job_name in options.jobs:
        for net in nets:
            results.append(compare(job_name, net, options))
            print(f"{job_name} {net.stem}: {results[-1].ratio():.2f}", file=sys.stderr)
            if options.json:
                saved = {"machine": machine, "seconds": options.seconds, "results": [*map(asdict, results)]}
                options.json.write_text(json.dumps(saved, indent=1) + "\n")
    print_tables(machine, results)


def show(options: argparse.Namespace) -> None:
    files = [json.loads(path.read_text()) for path in options.json]
    machine = "; ".join(dict.fromkeys(saved["machine"] for saved in files))
    results = [Result(**result) for saved in files for result in saved["results"]]
    print_tables(machine, results)
    if options.svg:
        panels = {
            (job.title, f"{job.peer} / nnc"): {row.net: row.ratio() for row in rows}
            for job, rows in by_job(results)
        }
        options.svg.write_text(bar_chart(panels, machine))


def job_names(text: str) -> list[str]:
    if not set(text.split(",")) <= set(JOBS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(JOBS)}")
    return text.split(",")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    runner = commands.add_parser("run", help="measure, and print the tables")
    runner.set_defaults(command=run)
    runner.add_argument("nets", nargs="+", type=Path, metavar="NETS")
    runner.add_argument("--peer", type=Path, required=True, help="the script that times PyTorch on a cfg")
    runner.add_argument("--python", default=sys.executable, help="a Python with PyTorch and ONNX Runtime")
    runner.add_argument("--nnc", type=Path, default=ROOT / "nnc", help="default: this checkout's")
    runner.add_argument(
        "--jobs", type=job_names, default=",".join(CPU_JOBS), help="default: %(default)s; also cuda"
    )
    runner.add_argument("--modes", default="eager,channels_last,compile", help="default: %(default)s")
    runner.add_argument("--seconds", type=float, default=3, help="for each measurement; default: 3")
    runner.add_argument("--rounds", type=count, default=1, help="turns that each side gets; default: 1")
    runner.add_argument("--json", type=Path, help="save every measurement here, as it is made")

    shower = commands.add_parser("show", help="print the tables of saved runs")
    shower.set_defaults(command=show)
    shower.add_argument("json", nargs="+", type=Path)
    shower.add_argument("--svg", type=Path, help="also draw a bar chart")

    options = parser.parse_args()
    try:
        options.command(options)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
