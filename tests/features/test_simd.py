import numba
import numpy as np
import pytest

from geoweed import simd
from geoweed.simd import load, store


@pytest.mark.parametrize("is_wide", [True, False])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_part_of_a_vector_moves_alike_on_every_processor(monkeypatch, is_wide, dtype):
    monkeypatch.setattr(simd, "IS_WIDE", is_wide)

    @numba.njit
    def move(source, read, target, written):
        store(target, 3, load(source, 1, 16, read), written)

    source = np.arange(1, 40, dtype=dtype)
    for read, written in np.ndindex(19, 19):
        target, expected = np.full((2, 30), 99, dtype)
        move(source, read, target, written)
        expected[3:19][:written] = np.where(np.arange(16) < read, source[1:17], 0)[:written]
        assert (target == expected).all()
