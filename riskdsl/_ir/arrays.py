"""Names for the array types that recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
# A structured array and one element of it, whose fields a kernel reads as attributes.
Records = Any
Record = Any


def record_type(*floats: str, whole: tuple[str, ...] = ()) -> np.dtype[Any]:
    """Fields that read as attributes in plain Python too. None may have an array's own name, such as `size`."""
    return np.dtype((np.record, [*((name, np.float64) for name in floats), *((name, np.int64) for name in whole)]))
