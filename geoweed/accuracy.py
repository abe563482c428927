"""Scores from a confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geoweed.classes import ROLES, ClassInfo
from geoweed.jit import Array


def percent(part: float, whole: float) -> float | None:
    return round(100 * float(part) / float(whole), 1) if whole else None


def confusion(truth: Array, found: Array, size: int) -> Array:
    """(size, size) counts, with the truth in rows."""
    return np.bincount((truth.astype(np.uint16) * size + found).ravel(), minlength=size**2).reshape(size, size)


def scores(matrix: Array, classes: Sequence[ClassInfo]) -> dict[str, Any]:
    """IoU in percent for each class and role. `miou` is over the roles, so mixing up two weeds does not lower it."""

    def iou(counts: Array, names: Sequence[str]) -> dict[str, float | None]:
        union = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
        return {name: percent(counts[k, k], union[k]) for k, name in enumerate(names)}

    member = np.array([[entry.role == role for entry in classes] for role in ROLES], np.int64)
    by_role = {role: value for role, value in iou(member @ matrix @ member.T, ROLES).items() if value is not None}
    return {
        "miou": round(sum(by_role.values()) / max(len(by_role), 1), 1),
        "iou": iou(matrix, [entry.name for entry in classes]),
        "role_iou": by_role,
        "confusion": {"classes": [entry.name for entry in classes], "truth_in_rows": matrix.tolist()},
    }
