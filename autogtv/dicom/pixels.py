"""From stored pixels to physical values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut
from pydicom.pixels.utils import pixel_array

from autogtv.dicom.files import read_file, reading
from autogtv.dicom.frames import Frame
from autogtv.geometry import Array
from autogtv.plan import AIR_HU

DENSEST_BONE_HU = 3000.0


class PixelReader:
    """Keeps the last file open, which for a multi-frame image is all of them."""

    def __init__(self) -> None:
        self._last: tuple[Path, Dataset] | None = None

    def __call__(self, frame: Frame) -> Array:
        if self._last is None or self._last[0] != frame.path:
            self._last = frame.path, read_file(frame.path, pixels=True)
        dataset = self._last[1]
        with reading(frame.path):
            if dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed:
                return _bit_plane(dataset, frame.index or 0)
            return np.asarray(pixel_array(dataset, index=frame.index, raw=True))


def _bit_plane(dataset: Dataset, index: int) -> Array:
    """pydicom 3.0 fails on a frame that does not start on a whole byte."""
    count = dataset.Rows * dataset.Columns
    first, skipped = divmod(index * count, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8)[first : first + count // 8 + 2]
    bits = np.unpackbits(packed, bitorder="little")[skipped : skipped + count]
    return bits.reshape(dataset.Rows, dataset.Columns)


def rescaled_slices(frames: Sequence[Frame], factors: Array | None, *, air: bool) -> Array:
    """16-bit if every value is whole and fits, else float32. ``air`` replaces padding with air."""
    read, header = PixelReader(), frames[0].header
    shape = len(frames), int(header.Rows), int(header.Columns)
    values: Array = np.empty(shape, np.int16 if factors is None else np.float32)
    for number, frame in enumerate(frames):
        stored = read(frame)
        with reading(frame.path):
            plane = _rescaled(stored, frame)
            if air:
                plane[_padding(stored, plane, frame)] = AIR_HU
            if factors is not None:
                plane = plane * factors[number]
            fits = plane.dtype.kind == "i" and -(2**15) <= plane.min() <= plane.max() < 2**15
            if values.dtype == np.int16 and not fits:
                values = values.astype(np.float32)
            values[number] = plane
    return values


def _rescaled(stored: Array, frame: Frame) -> Array:
    if "ModalityLUTSequence" in frame.header:
        return np.asarray(apply_modality_lut(stored, frame.header), float)
    # Enhanced PET may give its scale only as a mapping to real-world values.
    slope = frame.number("RescaleSlope", frame.number("RealWorldValueSlope", 1.0))
    intercept = frame.number("RescaleIntercept", frame.number("RealWorldValueIntercept"))
    if slope == 0 or not np.isfinite([slope, intercept]).all():
        raise ValueError(f"its rescale slope is {slope} and its intercept {intercept}")
    if slope == 1 and intercept.is_integer() and stored.itemsize <= 2:
        return np.add(stored, int(intercept), dtype=np.int32)
    return np.asarray(stored * slope + intercept)


def _padding(stored: Array, hu: Array, frame: Frame) -> Array | slice:
    ends = [frame.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if ends[0] is None:
        return slice(0)
    # Writers mix up signed and unsigned here, so only the bits are trusted.
    numbers = [int.from_bytes(e, "little") if isinstance(e, bytes) else e for e in ends]
    limits = np.array([n for n in numbers if n is not None]).astype(stored.dtype)
    padded: Array = (stored >= limits.min()) & (stored <= limits.max())
    first = np.unravel_index(padded.argmax(), padded.shape)
    if padded[first] and AIR_HU < hu[first] < DENSEST_BONE_HU:
        # Tissue has this value too, so padding is only what reaches in from the corners.
        from scipy.ndimage import label

        numbered, _ = label(padded)
        corners = numbered[:: len(padded) - 1 or 1, :: padded.shape[1] - 1 or 1]
        return np.isin(numbered, corners) if corners.all() else slice(0)
    return padded
