"""Saving a pass as it goes, and resuming it only where that ends as an unbroken pass would."""

import json
import os
import time
from typing import Any

from adajax.model import archive
from adajax.model.atomic import PathLike, check_writable, remove_partials
from adajax.model.passes import Pass


class Checkpoint:
    """Takes up `work` from the file if there is one, and saves it there every so many seconds."""

    def __init__(self, path: PathLike, seconds: float, work: Pass) -> None:
        check_writable(path)
        self._path, self._seconds, self._work = path, seconds, work
        saved = archive.read(path, "checkpoint") if os.path.exists(path) else None
        self._fields: dict[str, Any] = {"data": work.rows.digest(), "settings": _settings(work)}
        if saved:
            self._resume(saved)
        remove_partials(path)
        self._saved_at, self._saved_row = time.monotonic(), work.next_row

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._seconds:
            self.save()

    def save(self) -> None:
        if self._work.next_row != self._saved_row:
            archive.write(self._path, "checkpoint", archive.Archive(self._fields, self._work.snapshot()))
            self._saved_at, self._saved_row = time.monotonic(), self._work.next_row

    def _resume(self, saved: archive.Archive) -> None:
        with archive.interpreting(self._path, "checkpoint"):
            mismatch = self._mismatch(saved.fields)
            self._work.restore_the_rest(saved.arrays)
        if mismatch:
            raise self._refusal(mismatch)
        try:
            self._work.restore_learner(saved.arrays)
        except ValueError:
            raise self._refusal("another optimizer or other hyperparameters") from None

    def _mismatch(self, saved: dict[str, Any]) -> str | None:
        if saved["data"] != self._fields["data"]:
            return f"other rows than {self._work.rows.name} holds now"
        then, now = saved["settings"], self._fields["settings"]
        changed = [name for name in {**now, **then} if then.get(name) != now.get(name)]
        return f"other settings ({', '.join(changed)})" if changed else None

    def _refusal(self, cause: str) -> ValueError:
        remedy = "delete it to start afresh, or name another"
        return ValueError(f"{os.fspath(self._path)}: this checkpoint was made with {cause}; {remedy}")


def _settings(work: Pass) -> dict[str, Any]:
    rows = work.rows
    settings = {
        **{f"layout {name}": value for name, value in rows.layout().items()},
        **(rows.features.to_dict() if rows.features else {}),
        "dimension": rows.dimension,
        "classes": work.classes,
        "skip": rows.start,
        "intercept": work.intercept,
        "scale": work.scale,
    }
    return json.loads(json.dumps(settings, default=int))  # as they will read back
