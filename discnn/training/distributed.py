"""Data-parallel training in several processes, started here for ``--devices N`` or by ``torchrun``.

Rank 0 alone checks the input, packs, writes and evaluates. The other ranks join once it is ready.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from urllib.parse import unquote

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision, Precision
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import Tensor, distributed

from discnn.config.settings import Settings
from discnn.devices import choose_device
from discnn.models.model import Model
from discnn.models.topologies import ABOVE_FEATURES
from pairs.errors import InputError
from pairs.io.progress import console, quiet_logger

# The other ranks wait while rank 0 packs, which takes hours for millions of images.
_START_TIMEOUT = timedelta(days=2)
# From then on, the longest wait is for one validation.
_TIMEOUT = timedelta(minutes=30)
# How long rank 0 gets to notice by itself that a worker has died.
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class World:
    """One process's place in distributed training.

    Attributes:
        rank, ranks: Its rank, and the world size.
        local_rank, local_ranks: The same on its own machine.
        meeting: The ``init_method`` of the process group.
    """

    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1
    meeting: str = "env://"

    @classmethod
    def of(cls, settings: Settings) -> "World":
        """The rank that torchrun gave this process, or else rank 0 of ``devices``."""
        devices = settings.machine.devices
        if distributed.is_available() and distributed.is_torchelastic_launched():
            names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
            rank, ranks, local_rank, local_ranks = (int(os.environ[name]) for name in names)
            world = cls(rank, ranks, local_rank, local_ranks)
        else:
            world = cls(ranks=devices, local_ranks=devices, meeting="")
        if settings.train.batch < 2 * world.ranks:
            raise InputError(f"{world.ranks} processes need a --batch of {2 * world.ranks} or more between them.")
        world.device(settings)
        return world

    def device(self, settings: Settings) -> torch.device:
        """With several processes on CUDA, each takes the GPU of its local rank."""
        device = choose_device(settings.machine.device)
        if self.ranks == 1 or device.type == "cpu":
            return device
        if device.type != "cuda" or device.index is not None:
            raise InputError(
                f"Several processes cannot share --device {device}. Give cpu or cuda, and choose GPUs with "
                "CUDA_VISIBLE_DEVICES."
            )
        if self.local_ranks > (gpus := torch.cuda.device_count()):
            raise InputError(f"{self.local_ranks} processes need a GPU each, and this machine has {gpus}.")
        return torch.device("cuda", self.local_rank)

    @contextmanager
    def joined(self, settings: Settings, helper: Callable[["World"], None] | None = None) -> Iterator[None]:
        """Open the process group. Without torchrun, rank 0 first spawns the other ranks, which run ``helper``."""
        with ExitStack() as stack:
            if self.ranks > 1:
                meeting = self.meeting or stack.enter_context(_spawned(self, helper))
                device = self.device(settings)
                nccl = device.type == "cuda" and distributed.is_nccl_available()  # Windows has none
                distributed.init_process_group(
                    "nccl" if nccl else "gloo",
                    store=self._met(meeting),
                    timeout=_TIMEOUT,
                    world_size=self.ranks,
                    rank=self.rank,
                    device_id=device if nccl else None,
                )
                stack.callback(distributed.destroy_process_group)
            yield

    def _met(self, meeting: str) -> "distributed.Store":
        """The group's store, once rank 0 is ready."""
        store = next(distributed.rendezvous(meeting, self.rank, self.ranks, timeout=_START_TIMEOUT))[0]
        store = distributed.PrefixStore(f"discnn{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}", store)
        if not self.rank:
            store.set("ready", "")
        store.wait(["ready"], _START_TIMEOUT)
        return store

    def fabric(self, device: torch.device, precision: str, find_unused: bool = False) -> Fabric:
        """A launched Fabric for this process, in ``bf16``, ``fp16`` or ``fp32``.

        ``find_unused`` is for a network with parameters that get no gradient, for which DDP would wait.
        """
        if device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32":
            torch.backends.cuda.matmul.allow_tf32 = True  # Fabric reads this older switch, and fails if they differ
        plugin = Precision()
        if precision == "bf16":
            plugin = MixedPrecision("bf16-mixed", device.type)
        elif precision == "fp16":
            plugin = MixedPrecision("16-mixed", device.type, torch.amp.GradScaler(device.type))
        if self.ranks == 1:
            devices = [device.index or 0] if device.type == "cuda" else 1
            return Fabric(accelerator=device.type, devices=devices, plugins=[_Cluster(self), plugin])
        strategy = DDPStrategy(cluster_environment=_Cluster(self), find_unused_parameters=find_unused)
        fabric = Fabric(accelerator=device.type, strategy=strategy, devices=self.local_ranks, plugins=plugin)
        was_set = "OMP_NUM_THREADS" in os.environ
        with quiet_logger("lightning_fabric"):
            fabric.launch()
        if not was_set:  # Fabric leaves its own choice there, for all that the caller starts later
            os.environ.pop("OMP_NUM_THREADS", None)
        return fabric

    def total(self, values: Tensor) -> Tensor:
        """All-reduce: the sum over all processes, in place. Every rank must call it at the same point."""
        if self.ranks > 1:
            distributed.all_reduce(values)
        return values


def has_unused_parameters(model: Model) -> bool:
    """Whether some trained parameter of the backbone does not affect its output, such as a mask token."""
    network, size = model.network.eval(), model.settings.data.size
    trained = [
        value
        for name, value in network.named_parameters()
        if value.requires_grad and not name.startswith(ABOVE_FEATURES)
    ]
    if not trained:
        return False
    features = network.features(torch.zeros(2, 3, size, size, device=model.device))
    return any(gradient is None for gradient in torch.autograd.grad(features.sum(), trained, allow_unused=True))


class _Cluster(LightningEnvironment):
    """Tells Fabric that the processes exist, so that it neither starts any nor asks SLURM."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def world_size(self) -> int:
        return self._world.ranks

    def global_rank(self) -> int:
        return self._world.rank

    def local_rank(self) -> int:
        return self._world.local_rank


@contextmanager
def _spawned(first: World, helper: Callable[[World], None] | None) -> Iterator[str]:
    """Start the other local processes, divide the cores among them, and yield the rendezvous address."""
    context, threads = multiprocessing.get_context("spawn"), torch.get_num_threads()
    share = max(1, threads // first.ranks)
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting").as_uri()
        meeting = unquote(meeting) if os.name == "posix" else meeting  # torch decodes the URI on Windows alone
        waiting = []
        for rank in range(1, first.ranks):
            ready, says_ready = context.Pipe(duplex=False)
            place = replace(first, rank=rank, local_rank=rank, meeting=meeting)
            process = context.Process(target=_worker, args=(helper, place, share, says_ready), daemon=True)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            waiting.append((ready, process))
        for ready, process in waiting:
            if ready not in wait([ready, process.sentinel]) or not process.is_alive():
                raise InputError(
                    "A process of --devices failed to start; its message is above. In a script of your own, "
                    'call train under `if __name__ == "__main__":`.'
                )
        torch.set_num_threads(share)
        stack.callback(torch.set_num_threads, threads)
        with _watched([process for _, process in waiting]):
            yield meeting


@contextmanager
def _watched(workers: Sequence[BaseProcess]) -> Iterator[None]:
    """End the run with an error when a worker dies.

    gloo usually raises in rank 0. If rank 0 hangs in a collective call instead, the process exits.
    """
    done, noticed = threading.Event(), threading.Event()
    deaths: list[str] = []

    def watch() -> None:
        while not deaths and not done.wait(0.2):
            deaths.extend(_deaths(workers))
        if deaths:
            noticed.set()
            for worker in workers:
                worker.kill()
            if not done.wait(_GRACE_SECONDS):
                console.print(f"Error: {deaths[0]}")
                os._exit(2)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    except RuntimeError:
        noticed.wait(2)
        if deaths:
            raise InputError(deaths[0]) from None
        raise
    finally:
        done.set()
        watcher.join()


def _deaths(workers: Sequence[BaseProcess]) -> list[str]:
    return [
        f"Process {rank} of --devices ended with code {worker.exitcode}. If it left no message above, it was killed, "
        "perhaps for lack of memory. Continue from the last checkpoint with --resume."
        for rank, worker in enumerate(workers, 1)
        if worker.exitcode
    ]


def _worker(helper: Callable[[World], None], place: World, threads: int, ready: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 answers Ctrl-C
    torch.set_num_threads(threads)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    ready.send(True)
    helper(place)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
