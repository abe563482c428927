"""How sharp an image is in its worst direction, since a drone's motion blurs along one."""

import numpy as np

from geoweed.features.colour import window_sums
from geoweed.jit import Array, kernel
from geoweed.method.prediction import ALIGN_PX

SHARP_ENOUGH = 0.44
"""Small weeds are lost below this. It is about a Gaussian blur of 1.6 px, or a motion of 8."""
VERY_SOFT = 0.28
"""A blur of over 2 px, or a motion of about 12."""
_COARSE_PX = 12
_LAGS_PX = 1, 3, _COARSE_PX
"""Of noise, fine detail and coarse detail."""
_NOISE_SHARE = 0.77
"""Of the finest detail. The rest is the soil's grain, and keeps ground that is all grain above `SHARP_ENOUGH`."""
_AMPLE_DETAIL = 14.0**2
"""With this much fine detail, the coarse is that of large plants or ridges, and no sign of blur."""
_DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
_ROW_STEP, _BLOCKS, _ENOUGH_SAMPLES = 16, 2, 1500
REACH_PX = (_BLOCKS + 1) * ALIGN_PX + _COARSE_PX


def sharpness(bright: Array, valid: Array) -> Array:
    """Round each block: fine detail as a share of coarse, without the noise. NaN where too little is imaged."""
    sums = np.zeros((len(_DIRECTIONS) * len(_LAGS_PX) + 1, *(-(-side // ALIGN_PX) for side in valid.shape)), np.int64)
    _add_details(bright, valid.view(np.uint8), sums)
    *details, count = window_sums(sums, _BLOCKS)
    means = np.array(details) / np.where(count >= _ENOUGH_SAMPLES, count, np.nan)
    noise, fine, coarse = means.reshape(len(_LAGS_PX), -1, *count.shape)
    fine = (fine - _NOISE_SHARE * noise).clip(0)
    return np.asarray(np.sqrt(np.where(fine > _AMPLE_DETAIL, 1, fine / (coarse + 1)).min(axis=0)))


@kernel
def _add_details(bright: Array, valid: Array, sums: Array) -> None:
    """Squared second differences for each lag and direction, and then their number."""
    height, width = bright.shape
    inner = max(width - 2 * _COARSE_PX, 0)
    columns = np.zeros((len(sums), sums.shape[2] * ALIGN_PX + _COARSE_PX), np.int32)
    for block in range(sums.shape[1]):
        columns[:] = 0
        for y in range(max(block * ALIGN_PX, _ROW_STEP), min((block + 1) * ALIGN_PX, height - _COARSE_PX), _ROW_STEP):
            row, keep, index = bright[y, _COARSE_PX:], valid[y, _COARSE_PX:], 0
            for lag in _LAGS_PX:
                for down, across in _DIRECTIONS:
                    before = bright[y - down * lag, _COARSE_PX - across * lag :]
                    after, total = bright[y + down * lag, _COARSE_PX + across * lag :], columns[index, _COARSE_PX:]
                    for x in range(inner):
                        bend = np.int32(np.int16((2 * row[x] - np.int16(before[x]) - np.int16(after[x])) * keep[x]))
                        total[x] += np.int32(bend * bend)
                    index += 1
            columns[-1, _COARSE_PX : _COARSE_PX + inner] += keep[:inner]
        for index in range(len(sums)):
            for column in range(sums.shape[2]):
                sums[index, block, column] = columns[index, column * ALIGN_PX : (column + 1) * ALIGN_PX].sum()
