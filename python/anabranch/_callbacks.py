"""When `then` callbacks run. They follow the order of submission, and never the timing."""

from collections.abc import Callable

from . import _native


class Callbacks:
    """Those that a flow has yet to run."""

    def __init__(self, core: _native.Core) -> None:
        self._core = core
        # Inside a callback it holds only those which that one added, so that they do not nest.
        self._due: dict[_native.Submitted, Callable[[], object]] = {}

    def add(self, task: _native.Submitted, callback: Callable[[], object]) -> None:
        self._due[task] = callback

    def clear(self) -> None:
        self._due.clear()

    def run_for(self, task: _native.Submitted) -> None:
        """Run the callback of a task that has succeeded."""
        if callback := self._due.pop(task, None):
            outer, self._due = self._due, {}
            try:
                callback()
            finally:
                outer.update(self._due)
                self._due = outer

    def run_until(self, enough: Callable[[], bool]) -> None:
        """One whose task is stuck on a tag lets later ones go first: they may submit that tag."""
        is_moving = True
        while is_moving:
            is_moving = False
            for task in list(self._due):
                if enough():
                    return
                is_moving |= self._settle(task, force=False)

    def run_all(self) -> None:
        while self._due:
            self.run_until(lambda: False)
            if self._due:
                # Nothing is left that could free the stuck tasks, so this fails the first.
                self._settle(next(iter(self._due)), force=True)

    def _settle(self, task: _native.Submitted, *, force: bool) -> bool:
        succeeded = self._core.outcome(task, force)
        if succeeded:
            self.run_for(task)
        elif succeeded is not None:
            del self._due[task]
        return succeeded is not None
