"""The counters and the clock of one fit, and the reasons from outside to end it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from fastsvm.decomposition.report import PHASES, Progress


@dataclass(slots=True)
class Meter:
    max_steps: int | None = None
    max_time: float | None = None
    callback: Callable[[Progress], object] | None = None
    stop: Callable[[], bool] | None = None

    steps: int = 0
    inner_iterations: int = 0
    kernel_evaluations: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    halted: str = ""  # why the fit must end, once it must
    started: float = field(default_factory=perf_counter)
    lapped: float = field(default_factory=perf_counter)

    def lap(self, phase: str) -> None:
        """Charge the time since the last lap to `phase`."""
        now = perf_counter()
        self.seconds[phase] += now - self.lapped
        self.lapped = now

    def must_halt(self) -> bool:
        if self.halted:
            return True
        if self.max_steps is not None and self.steps >= self.max_steps:
            self.halted = f"it reached its limit of {self.max_steps} steps. Raise max_iter"
        elif self.max_time is not None and perf_counter() - self.started >= self.max_time:
            self.halted = "it reached max_time. Raise that, or carry on with a warm start"
        elif self.stop is not None and self.stop():
            self.halted = "it was told to stop"
        return bool(self.halted)

    def announce(self, gap: float, active: int) -> None:
        """Show the callback the step that has just ended."""
        if self.callback is not None:
            progress = Progress(self.steps, gap, perf_counter() - self.started, active, self.kernel_evaluations)
            if self.callback(progress):
                self.halted = "the callback stopped it"
