"""What a fit learns about its problem as a whole: whether it is hard, and whether it is still getting anywhere.

Every decision here rests on counts, never on the clock, so that a fit repeats exactly.
"""

import numpy as np

from fastsvm.decomposition.level import FALLS, FREE, RISES, Level
from fastsvm.decomposition.products import Products
from fastsvm.kernels.cache import COSTLY
from fastsvm.qp import SolverTraits
from fastsvm.runtime import affordable, require_memory

_CRAWLING = 300  # inner iterations per support vector; an ordinary fit takes 3 to 100
# On a cluster each step costs milliseconds of messages, so working sets may be so many times larger. The block is the
# client's work alone, which pays only with so many variables in all for each one in it.
_REMOTE_GROWTH, _REMOTE_ROWS = 4, 12
_GPU_BLOCK, _GPU_ROWS = 2304, 64  # likewise on a GPU, where the solver takes most of the time
_SECOND_ORDER = 2e-4  # times free³: the inner iterations that cost about as much as a second-order solve
_FRUITLESS_ROUNDS = 2  # in float64, without halving the gap
_NOISE = 10  # so many typical rounding errors may be out of any solver's reach
_HOPELESS = 100  # times tol: a gap made of rounding errors this large will not close by luck


class Pace:
    """The range of working-set sizes, and the escalation from float32 to float64 to giving up.

    A round is a descent and the check after it. `wants_check` ends the descent early: f is then corrected, and
    the next round runs in float64.
    """

    def __init__(self, traits: SolverTraits, size: int | None, top: Level, products: Products, tol: float) -> None:
        self.top, self.products, self.tol, variables = top, products, tol, top.size
        self.automatic = size is None
        self.grows = size is None and traits.max_working_set_size is not None
        self.least = min(variables, int(size or traits.working_set_size))
        self._limit = min(variables, traits.max_working_set_size or 0) if self.grows else self.least
        self._copies = traits.copies
        self.hard = self.wants_check = self._hard_round = False
        self.gained = 0.0  # how far the objective has fallen
        self.fruitless = 0  # rounds
        self._best_gap = self._best_clear_gap = np.inf
        self._most: int | None = None
        self._usual = _CRAWLING * self.least
        self._require(self.least, traits.precision is np.float32 and products.precision is np.float32)

    def fits(self, size: int) -> bool:
        """Whether the solver may be given so many variables."""
        return size <= self.least or size <= self.most

    @property
    def most(self) -> int:
        """The largest working set, as far as memory allows."""
        if self._most is None:
            entry, wanted = 8 * (1 + self._copies) if self.hard else 8, self._wanted() if self.grows else self._limit
            self._most = max(self.least, int((affordable(entry * wanted**2, share=0.5) / entry) ** 0.5))
        return self._most

    def _wanted(self) -> int:
        """How far working sets may grow, given what else a step costs besides the solver."""
        engine, variables = self.products.engine, self.top.size
        if self.hard:
            return 2 * self._limit
        if engine.gpu:  # kernel values cost next to nothing, which leaves the passes over all variables
            return min(self._limit, max(_GPU_BLOCK, variables // _GPU_ROWS))
        wanted = 2 * self._limit if engine.cost >= COSTLY else self._limit
        return wanted if engine.local else max(wanted, min(_REMOTE_GROWTH * self._limit, variables // _REMOTE_ROWS))

    def note_effort(self, exhausted: bool, iterations: int, level: Level) -> None:
        """Call the problem hard once the solver runs out of iterations, or has used far more than is usual."""
        crawling = self.grows and iterations > self._usual
        if crawling:  # counted only now and then, as that is a pass over all variables
            support = max(int(np.count_nonzero(part.beta)) for part in (self.top, level))
            free = min(int(np.count_nonzero(level.state == FREE)), 2 * self._limit)
            self._usual = max(_CRAWLING * (self.least + support), int(_SECOND_ORDER * free**3))
        if not self.hard and (exhausted or (crawling and iterations > self._usual)):
            self.hard = self.wants_check = True
            self._most = None

    def only_noise_left(self, level: Level) -> bool:
        """Whether `level` would meet tol, but for the rows whose f even float64 cannot tell so precisely."""
        return self.products.precision is np.float64 and self._clear_gap(level) <= self.tol

    def another_round(self, gap: float) -> bool:
        """Given the checked gap, prepare the next round, or say that there is no point in one."""
        fruitless = gap > self._best_gap / 2
        if self.products.precision is np.float64:
            clear = self._clear_gap(self.top)  # a wild row must not hide the progress of the others
            if self._hard_round and clear <= self.tol and gap > _HOPELESS * self.tol:
                return False
            self.fruitless += fruitless and clear > self._best_clear_gap / 2
            self._best_clear_gap = min(self._best_clear_gap, clear)
        elif fruitless or self.wants_check:
            self._require(self.least, single=False)
            self.products.precision = np.float64
        if self.fruitless and not self.hard:
            self.hard, self._most = True, None
        self._best_gap, self.wants_check, self._hard_round = min(self._best_gap, gap), False, self.hard
        return self.fruitless < _FRUITLESS_ROUNDS

    def _clear_gap(self, level: Level) -> float:
        """The part of the gap that rounding errors larger than tol cannot explain; at least tol."""
        noise = self.products.noise(level, self.top)
        noise *= np.select([noise > self.tol, _NOISE * noise > self.tol], [_HOPELESS, _NOISE])
        tops = np.where(level.state & RISES, level.f - noise, -np.inf)
        bottoms = np.where(level.state & FALLS, level.f + noise, np.inf)
        return max(self.tol, *(tops[g].max() - bottoms[g].min() for g in level.groups))

    def _require(self, size: int, single: bool) -> None:
        copies = self._copies if self.hard or not self.grows else 0  # a solver that grows needs them only when hard
        needed = size**2 * ((4 if single else 8) + 8 * copies)
        require_memory(needed, f"A working set of {size} variables", "Choose a smaller working_set_size.")
