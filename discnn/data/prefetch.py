"""Bringing each step's images to the device, ahead of the step."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from discnn.data.batches import Batch, Batches
from discnn.data.synthetic_views.batches import SyntheticBatches
from discnn.models.inputs import as_tensor

_STEPS_AHEAD = 2
_SHARE_OF_FREE_MEMORY = 0.4
_BYTES_A_COPY = 2**27


class Prefetcher:
    """``prefetcher[step]`` gives a batch and its images, or its frozen features, on the device.

    A store that fits is kept on a CUDA device. Otherwise a thread gathers the next steps' rows, which also
    hides the wait for a store that is larger than memory.
    """

    def __init__(self, batches: Batches | SyntheticBatches, inputs: np.ndarray, device: torch.device) -> None:
        self._batches, self._inputs, self._device = batches, inputs, device
        self._is_cuda = device.type == "cuda"
        fits = (
            self._is_cuda
            and isinstance(batches, Batches)
            and inputs.nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]
        )
        self._resident = _copied(inputs, device) if fits else None
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[tuple[Batch, Tensor | None]]] = {}

    def __getitem__(self, step: int) -> tuple[Batch, Tensor]:
        steps = range(step, step + _STEPS_AHEAD + 1)
        self._ahead = {at: self._ahead.get(at) or self._thread.submit(self.gather, at) for at in steps}
        batch, images = apply_to_collection(
            self._ahead[step].result(), Tensor, Tensor.to, self._device, non_blocking=self._is_cuda
        )
        if self._resident is not None:
            images = self._resident[batch.rows]
            images = images.permute(0, 3, 1, 2) if images.ndim == 4 else images
        return batch, images

    def gather(self, step: int) -> tuple[Batch, Tensor | None]:
        """The part of the work that is done on the host."""
        batch = self._batches[step]
        images = batch.images
        if images is None and self._resident is None:
            images = as_tensor(self._inputs[batch.rows.numpy()])
        both = batch._replace(images=None), images
        if not self._is_cuda:
            return both
        with torch.cuda.device(self._device):  # a new thread starts on the first GPU
            return apply_to_collection(both, Tensor, Tensor.pin_memory)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def _copied(inputs: np.ndarray, device: torch.device) -> Tensor:
    """Copy a store to the device in chunks, so that the host never holds all of it."""
    copy = torch.empty(inputs.shape, dtype=getattr(torch, inputs.dtype.name), device=device)
    step = max(1, _BYTES_A_COPY // inputs[0].nbytes)
    for start in range(0, len(inputs), step):
        copy[start : start + step] = torch.tensor(inputs[start : start + step])
    return copy
