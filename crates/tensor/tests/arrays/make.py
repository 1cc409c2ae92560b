"""Writes the files that numpy.rs reads, with NumPy itself."""

from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
COUNTING = np.arange(24).reshape(2, 3, 4)
WORDS = np.array([["", "naïve"], ["a\0b", "日本語"]])

arrays: dict[str, Any] = {"bool": COUNTING % 2 == 1, "scalar": np.float32(2.5)}
arrays |= {"empty": np.zeros((0, 3), np.int32), "bytes": np.char.encode(WORDS), "text": WORDS}
arrays |= {"text/big": WORDS.astype(">U5"), "text/fortran": np.asfortranarray(WORDS)}
for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]:
    numbers = COUNTING.astype(code)
    arrays[numbers.dtype.name] = numbers
    arrays[f"{numbers.dtype.name}/big"] = numbers.astype(f">{code}")
arrays["int32/fortran"] = np.asfortranarray(arrays["int32"])
np.savez_compressed(HERE / "kinds.npz", **arrays)
np.savez(HERE / "pickled.npz", ragged=np.array([[1], [2, 3]], object))
np.save(HERE / "counting.npy", arrays["float32"])
