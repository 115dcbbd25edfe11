"""What was measured of a device."""

from autogtv.documents import Record
from autogtv.plan import Precision


class Hardware(Record):
    """``flops`` a second are those of training a convolution in ``precision``.

    ``idle_memory_gb`` is the main memory that the process takes before any work.
    """

    device: str
    name: str
    precision: Precision
    flops: float
    speed_up: float
    memory_gb: float
    idle_memory_gb: float

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"


class Timing(Record):
    """Seconds that one plan takes for a training step, and for predicting one tile.

    The warm-up is what the first steps take on top: tuning kernels, and compiling.
    """

    step_seconds: float
    tile_seconds: float
    warm_up_seconds: float
