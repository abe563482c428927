"""Markov merging on the region graph (Rouquet & Bonton 1997), with class probabilities as the data term."""

import numpy as np

from geoweed.classify.svm import softmax
from geoweed.jit import Array
from geoweed.segment.graph import Graph

ITERATIONS = 2
_COUPLING = 1.0


def merge(graph: Graph, probability: Array, area: Array) -> Array:
    """Relax a Potts field over (classes, regions) probabilities, by mean field.

    All regions update in step, so the order of the scan does not matter. A region weighs against its borders
    by its size, and strong evidence always wins: a small, clear weed is not swallowed by the crop beside it.
    """
    evidence = np.log(probability + np.float32(1e-6))
    own_weight = np.sqrt(area).astype(np.float32)
    for _ in range(ITERATIONS):
        own = np.ascontiguousarray(probability.T)
        # Shifting by the region's own belief leaves one with no neighbours as it was.
        pull = graph.spread(own, own_weight, 1) - own
        probability = np.ascontiguousarray(evidence + np.float32(_COUPLING) * pull.T)
        softmax(probability)
    return probability
