"""`fit`."""

from typing import Any

import optax

from adajax.base import checks
from adajax.harness.learners import check_optimizer
from adajax.model.arrays import open_rows
from adajax.model.atomic import PathLike
from adajax.model.checkpoints import Checkpoint
from adajax.model.model import Model
from adajax.model.passes import Pass


def fit(
    optimizer: optax.GradientTransformation,
    source: Any,
    *,
    intercept: bool = True,
    scale: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 60.0,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Learn two-class logistic regression in one progressive pass, in constant memory.

    Each row is scored and then learnt from, so the model's metrics are those of rows it had not yet seen.

    Args:
        optimizer: Any optax optimizer, such as `adajax.ftrl(0.1)`.
        source: A path, a data frame, an `adajax.data.stream`, or a pair `(X, y)`.
        intercept: Learn a constant term too. The optimizer treats it like any other weight.
        scale: Learn as if features that exceed 32 in the first rows were at most 1. The model still takes
            the original values.
        checkpoint: A file to save the pass in as it goes. If it exists, the pass resumes from it, and ends
            bit for bit as an unbroken one.
        checkpoint_seconds: The time between saves.
        progress: Show a bar on a terminal, if this takes a while.
        **options: Those of `adajax.data.load`, such as `label` and `bits`. A pair takes `classes`, or the
            `features` that it was loaded with, so that the model can read files.

    Raises:
        ValueError: For a bad row, labels without exactly two classes, a learner that diverges, or a
            checkpoint that is damaged or of another run.
        MemoryError: At once, if the weights and the optimizer's state cannot fit.

    >>> import adajax, pandas as pd
    >>> log = pd.DataFrame({"click": ["yes", "no"] * 500, "site": ["news", "mail"] * 500})
    >>> model = fit(adajax.adagrad(0.5), log, bits=10)
    >>> model.classes, model.predict(pd.DataFrame({"site": ["news", "mail"]})).round(1).tolist()
    (('no', 'yes'), [1.0, 0.0])
    """
    seconds = checks.non_negative("checkpoint_seconds", checkpoint_seconds)
    work = Pass(check_optimizer(optimizer), open_rows(source, options), bool(intercept), bool(scale))
    saved = None if checkpoint is None else Checkpoint(checkpoint, seconds, work)
    with work.rows.watched(work.next_row, progress) as chunks:
        for chunk in chunks:
            work.learn(chunk)
            if saved:
                saved.save_if_due()
    model = work.model()
    if saved:
        saved.save()
    return model
