"""The weight stores, which alone know how the weights of n-grams lie in memory and in the file."""

from streamlr.model.weights.dense import DenseStore
from streamlr.model.weights.sparse import SparseStore
from streamlr.model.weights.store import WeightStore

STORES: dict[str, type[WeightStore]] = {store.kind: store for store in (DenseStore, SparseStore)}
