"""A progressive pass under way: all that must be saved to take it up again."""

from collections.abc import Mapping

import numpy as np
import optax

from adajax.harness.streaming import StreamLearner
from adajax.model import scaling
from adajax.model.metrics import Tally
from adajax.model.model import Model
from adajax.model.sources import Chunk, Rows

_DIVERGED = "the learner diverged; lower the learning rate, or scale the features"


class Pass:
    def __init__(
        self, optimizer: optax.GradientTransformation, rows: Rows, intercept: bool, scale: bool
    ) -> None:
        self.rows, self.intercept, self.scale = rows, intercept, scale
        self._learner = StreamLearner(optimizer, rows.dimension, intercept=intercept)
        self.classes = rows.classes()
        self._tally, self._factors = Tally(), scaling.NO_FACTORS

    @property
    def next_row(self) -> int:
        return self.rows.start + int(self._learner.rounds)

    def learn(self, chunk: Chunk) -> None:
        if self.scale and chunk.first_row == self.rows.start:
            self._factors = scaling.infer_factors(chunk.X)
        signs = self.rows.signs(chunk, self.classes)
        logits = np.asarray(self._learner.learn(scaling.scale_rows(chunk.X, self._factors), signs))
        self.rows.check_finite(chunk, logits, _DIVERGED)
        self._tally.add(logits, signs)

    def model(self) -> Model:
        if self.next_row == self.rows.start:
            raise ValueError(f"{self.rows.name}: the stream has no rows left")
        learnt = self._learner.weights()
        if not np.isfinite(learnt).all():
            raise ValueError(f"{self.rows.name}, row {self.next_row - 1}: {_DIVERGED}")
        weights = scaling.scale_weights(learnt[: self.rows.dimension], self._factors)
        intercept = float(learnt[-1]) if self.intercept else 0.0
        return Model(weights, intercept, self.classes, self.rows.features, self._tally.metrics())

    def snapshot(self) -> dict[str, np.ndarray]:
        parts = {"learner": self._learner.snapshot(), "tally": self._tally.snapshot()}
        named = {f"{part}/{name}": array for part in parts for name, array in parts[part].items()}
        return {**named, "factors": self._factors}

    def restore_learner(self, snapshot: Mapping[str, np.ndarray]) -> None:
        self._learner.restore(_part(snapshot, "learner/"))

    def restore_the_rest(self, snapshot: Mapping[str, np.ndarray]) -> None:
        self._tally.restore(_part(snapshot, "tally/"))
        self._factors = snapshot["factors"]


def _part(snapshot: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in snapshot.items() if name.startswith(prefix)}
