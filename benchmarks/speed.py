"""Training speed beside plain PyTorch, as ratios from interleaved rounds.

python benchmarks/speed.py ETH80 [--work alexnet resnet data help] [--rounds 3] [--device cpu] [--precision fp32]

Each contender has a process of its own, so that one's allocator settings do not help another.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from multiprocessing.connection import Connection
from statistics import median

import plain
import torch
from bare import bare_training
from torch.utils.flop_counter import FlopCounterMode

from discnn.config.settings import Settings
from discnn.data.augmentation import augment
from discnn.data.dataset import load_data
from discnn.devices import choose_device, choose_precision
from discnn.recipes import resolve
from pairs.manifest import label_indices

ALEXNET = {"recipe": "discnn-ilab", "scheme": "neighbours"}
RESNET = {"recipe": "grid-mnist", "unseen_cells": False}
SECONDS_A_TURN = 2
WARMING_STEPS = 2  # until the allocator holds all the memory that a step needs


def rival(source: str, settings: Settings) -> Callable[[], None]:
    data, device = load_data(source, settings)[0], choose_device(settings.machine.device)
    paths, category, pairs = data.manifest["path"].to_numpy(), label_indices(data.manifest["category"]), data.pairs
    if settings.method == "discnn":
        columns = paths[pairs.left], paths[pairs.right], category[pairs.left], pairs.label
        return plain.discnn(list(zip(*columns, strict=True)), settings.train.batch, device)
    samples = list(zip(paths, category, label_indices(data.manifest["pose"]), strict=True))
    return plain.resnet(samples, settings.train.batch, device, separate=settings.method == "separate")


def seconds_each(work: Callable[[], object], at_least: float = SECONDS_A_TURN) -> float:
    started, done = time.perf_counter(), 0
    while not done or time.perf_counter() - started < at_least:
        work()
        done += 1
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / done


def contend(source: str, settings: Settings, is_plain: bool, line: Connection) -> None:
    """Warm up, then answer each request with the samples a second of one turn."""
    stepper, steps = None if is_plain else bare_training(source, settings)[0], count()
    step = rival(source, settings) if stepper is None else lambda: stepper(next(steps))
    for _ in range(WARMING_STEPS):
        step()
    line.send(seconds_each(step))
    while line.recv():
        line.send(settings.train.batch / seconds_each(step))


def race(source: str, contenders: dict[str, Settings], rounds: int) -> dict[str, list[float]]:
    """The first contender is the plain one. Prints each one's ratio to it."""
    context, lines = multiprocessing.get_context("spawn"), {}
    for place, (name, settings) in enumerate(contenders.items()):
        lines[name], theirs = context.Pipe()
        context.Process(target=contend, args=(source, settings, place == 0, theirs)).start()
        theirs.close()
        lines[name].recv()
    rates: dict[str, list[float]] = {name: [] for name in lines}
    for _ in range(rounds):
        for name, line in lines.items():
            line.send(True)
            rates[name].append(line.recv())
    for name, line in lines.items():
        line.send(False)
        ratios = [own / first for own, first in zip(rates[name], next(iter(rates.values())), strict=True)]
        print(f"{name:36} {median(rates[name]):8.1f} a second   {spread(ratios)} x plain", flush=True)
    return rates


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def operations_an_image() -> float:
    """Of the stock AlexNet, forward and backward. A rewritten layer that needs fewer gets the credit."""
    with FlopCounterMode(display=False) as counter:
        plain.alexnet()(torch.zeros(1, 3, 227, 227))
    first_layer = 2 * 55 * 55 * 96 * 11 * 11 * 3  # needs no gradient for its input
    return 3 * counter.get_total_flops() - first_layer


def data_share(source: str, settings: Settings, rounds: int) -> list[float]:
    """Drawing, gathering and augmenting, timed alone, as a percentage of the whole step."""
    stepper, steps = bare_training(source, settings)[0], count()

    def data() -> None:
        batch, images = stepper.prefetcher[next(steps)]
        augment(images, batch.draws, settings.augment)

    for _ in range(WARMING_STEPS):
        stepper(next(steps))
    return [100 * seconds_each(data, 0.5) / seconds_each(lambda: stepper(next(steps))) for _ in range(rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--work", nargs="+", default=["alexnet", "resnet", "data", "help"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    source, rounds, device = options.source, options.rounds, choose_device(options.device)

    def settings(recipe: str, **changes: object) -> Settings:
        return resolve(recipe, device=options.device, precision=options.precision, **changes)

    precision = choose_precision(options.precision, device, 227)
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}, ours in {precision}")
    if "alexnet" in options.work:
        contenders = {"AlexNet pairs, plain": settings(**ALEXNET), "AlexNet pairs": settings(**ALEXNET)}
        contenders["AlexNet pairs, sharing views"] = settings(**ALEXNET, share_views=True)
        done = 2 * operations_an_image() * median(race(source, contenders, rounds)["AlexNet pairs"])
        print(f"Without sharing that is {done / 1e9:.0f} GFLOPS.")
    for method in ("shared", "separate") if "resnet" in options.work else ():
        name = f"ResNet-18 {method} images"
        race(source, dict.fromkeys([f"{name}, plain", name], settings(**RESNET, method=method)), rounds)
    for recipe in ({"recipe": "quick"}, ALEXNET, RESNET | {"method": "shared"}) if "data" in options.work else ():
        print(f"Data and augmentation in {recipe['recipe']}: {spread(data_share(source, settings(**recipe), rounds))}%")
    if "help" in options.work:
        command = [sys.executable, "-m", "cli", "--help"]
        times = [seconds_each(lambda: subprocess.run(command, capture_output=True, check=True), 0) for _ in range(9)]
        print(f"discnn --help: {spread(times)} s")


if __name__ == "__main__":
    main()
