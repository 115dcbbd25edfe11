"""Recording a training step as one CUDA graph, so that a GPU does not wait for Python."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

# cuDNN tunes its kernels and the libraries set themselves up in these, which no graph may hold.
PLAIN_RUNS = 2


class Replay:
    """Holds one graph at a time, since each keeps the memory of a whole step."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device)
        self._variant: Hashable = None
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []
        self._result = torch.empty(0)
        self._runs = 0

    def __call__(self, variant: Hashable, work: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Does ``work`` once. For one ``variant`` it must always start the same kernels."""
        with torch.cuda.device(self.device):
            if variant != self._variant or not self._runs:
                self._begin(variant, inputs)
            for kept, given in zip(self._inputs, inputs, strict=True):
                kept.copy_(given)
            self._runs += 1
            if self._runs <= PLAIN_RUNS:
                return self._run_plainly(work)
            if self._runs == PLAIN_RUNS + 1:
                with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                    self._result = work(*self._inputs)
            self._graph.replay()
            return self._result.clone()

    def _begin(self, variant: Hashable, inputs: tuple[Tensor, ...]) -> None:
        torch.cuda.synchronize()
        self._graph, self._result = torch.cuda.CUDAGraph(), torch.empty(0)
        torch.cuda.empty_cache()
        self._variant, self._runs = variant, 0
        self._inputs = [torch.empty_like(given) for given in inputs]

    def _run_plainly(self, work: Callable[..., Tensor]) -> Tensor:
        """On the stream that records, for which the libraries must have set themselves up."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work(*self._inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
