"""One progress bar for all the problems of a fit."""

from collections.abc import Callable
from math import log
from threading import Lock

from fastsvm.decomposition import Progress


class ProgressBar:
    """Each problem has an equal share, which fills as the logarithm of its gap falls to that of `tol`."""

    def __init__(self, title: str, problems: int) -> None:
        from tqdm.auto import tqdm  # on demand: in a notebook it loads the widget libraries

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        self._bar = tqdm(desc=title, total=1000 * problems, bar_format=layout, miniters=0)
        self._lock = Lock()

    def follow(self, tol: float) -> Callable[[Progress | None], None]:
        """A function to call with each step of one problem, and with None at its end."""
        widest, shown = 2 * tol, 0

        def show(progress: Progress | None) -> None:
            nonlocal widest, shown
            gap = tol if progress is None else max(tol, min(progress.gap, 1e300))
            widest = max(widest, gap)
            reached = max(shown, round(1000 * (log(widest) - log(gap)) / (log(widest) - log(tol))))
            with self._lock:
                if progress is not None:
                    self._bar.set_postfix_str(f"gap={progress.gap:.1e}", refresh=False)
                self._bar.update(min(reached - shown, self._bar.total - self._bar.n))
            shown = reached

        return show

    def skip(self, problems: int) -> None:
        """Fill the shares of problems that were solved together, or need no solving."""
        with self._lock:
            self._bar.update(min(1000 * problems, self._bar.total - self._bar.n))

    def close(self, gap: float | None) -> None:
        """End the bar on the gap of the whole model, if there is one."""
        if gap is not None:
            self._bar.set_postfix_str(f"gap={gap:.1e}", refresh=False)
        self._bar.close()
