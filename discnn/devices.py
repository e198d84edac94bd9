"""Choosing the device and the precision, and setting the machine up for training."""

import ctypes
import os
import platform
import re
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch

from pairs.errors import InputError
from pairs.io.progress import warn

# Compiling takes about a minute, which a shorter run does not win back.
_FEWEST_STEPS_TO_COMPILE = 5000
_warned: set[str] = set()


def choose_device(name: str = "auto") -> torch.device:
    """The device for a name such as ``cuda:1``. ``auto`` is CUDA if this torch can use it, else MPS, else the CPU."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name.lower() == "auto":
        if counts["cuda"] and (reason := _why_unusable(0)):
            counts["cuda"] = 0
            if reason not in _warned:
                _warned.add(reason)
                warn(f"The GPU is not used: {reason}")
        return torch.device(next(kind for kind, count in counts.items() if count))
    kind, _, index = name.lower().partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        here = [kind if count == 1 else f"{kind}:0 to {kind}:{count - 1}" for kind, count in counts.items() if count]
        raise InputError(f"--device {name} is not available. This machine has: {', '.join(here)}.")
    if kind == "cuda" and (reason := _why_unusable(int(index or 0))):
        raise InputError(f"--device {name} cannot be used: {reason}")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def _why_unusable(index: int) -> str | None:
    """torch counts the GPUs that the driver lists, even if the driver is too old or torch has no kernels for them."""
    remedy = "Install a build of torch that suits it, from pytorch.org."
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot start CUDA with this driver. {remedy}"
    own = torch.cuda.get_device_capability(index)
    # Machine code runs on later GPUs of its own major version, and PTX (compute) on all later ones.
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    fits = [(int(major), int(minor)) <= own and (kind != "sm" or int(major) == own[0]) for kind, major, minor in built]
    if built and not any(fits):
        return f"torch {torch.__version__} has no code for its compute capability, {own[0]}.{own[1]}. {remedy}"
    return None


def choose_precision(name: str, device: torch.device, size: int) -> str:
    """``auto`` is bf16 where the hardware has it, and fp16 on older GPUs with tensor cores. Emulated, both are slow."""
    if name != "auto":
        return name
    if device.type == "cuda":
        capability = torch.cuda.get_device_capability(device)
        return "bf16" if capability >= (8, 0) else "fp16" if capability >= (7, 0) else "fp32"
    # Tiny images shrink to 1 x 1 maps, where torch 2.14's strided bf16 convolution gives wrong gradients.
    return "bf16" if device.type == "cpu" and size >= 24 and torch.cpu._is_avx512_bf16_supported() else "fp32"


def should_compile(asked: bool | None, device: torch.device, steps: int) -> bool:
    """Whether to use ``torch.compile``. Unless ``asked`` says, that is for long runs on CUDA that have its tools."""
    if asked is False or (asked is None and (device.type != "cuda" or steps < _FEWEST_STEPS_TO_COMPILE)):
        return False
    lack = _lack_for_compiling(device)
    if asked and lack:
        raise InputError(f"compile=true needs {lack}. Without that, leave the setting out.")
    return not lack


def _lack_for_compiling(device: torch.device) -> str | None:
    variable, usual = ("CC", ("gcc", "clang", "cl")) if device.type == "cuda" else ("CXX", ("g++", "clang++", "cl"))
    if not any(map(shutil.which, [os.environ[variable]] if os.environ.get(variable) else usual)):
        return f"a compiler such as {usual[0]}"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's header files (python3-dev)"
    if device.type == "cuda" and (find_spec("triton") is None or torch.cuda.get_device_capability(device) < (7, 0)):
        return "Triton, and a GPU of compute capability 7.0 or more"
    return None


@contextmanager
def fast_kernels(device: torch.device) -> Iterator[None]:
    """On CUDA, turn on cuDNN's search and TF32 products for this block. A caller's own choice of TF32 stands."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    with ExitStack() as stack:
        if device.type == "cuda" and not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled()):
            stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = True
        if device.type == "cuda" and matmul.fp32_precision == "none":
            # allow_tf32 also sets fp32_precision, and reading it fails if only fp32_precision was set.
            stack.callback(setattr, matmul, "fp32_precision", "none")
            stack.callback(setattr, matmul, "allow_tf32", False)
            matmul.allow_tf32 = True
        yield


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns each activation's memory to the system at once.

    This speeds up training on a CPU. It holds for the whole process, so only the command calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, libc = -1, -4, ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
