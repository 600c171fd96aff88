"""What every chart needs. Import it on demand: it fails with word of the extra if matplotlib is missing."""

from typing import Any

try:
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator, NullFormatter
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("plots need matplotlib: install the extra fastsvm[plot]", name=error.name) from error


def new_axes(width: float, height: float, count: int = 1) -> Any:
    """The axes of a new figure of so many inches, or a row of `count` of them."""
    return plt.subplots(1, count, figsize=(width, height), layout="constrained")[1]


def plain_ticks(axis: Any) -> None:
    """Label a logarithmic axis 0.1, 0.2, 0.5, 1 and so on."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
