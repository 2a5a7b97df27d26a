"""Markdown tables, printed a row at a time."""

from typing import NamedTuple

_RESULT_COLUMNS = (
    "Work",
    "Through",
    "Eigenstream",
    "Peer",
    "Its time",
    "Ratio",
    "Floor",
    "Times its limit",
)
_columns = None


class Run(NamedTuple):
    seconds: float
    error: str | None = None
    megabytes: float | None = None

    def __str__(self):
        facts = [duration(self.seconds), self.megabytes and f"{self.megabytes:,.0f} MB", self.error]
        return ", ".join(filter(None, facts))


def heading(title, *columns):
    global _columns
    _columns = columns
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def result(work, interface, ours, peer=None, floor=None, limit=None, ceiling=None):
    """A row of the one table. `peer` is a name and a Run, and `limit` a name and seconds."""
    if _columns != _RESULT_COLUMNS:
        heading("Results", *_RESULT_COLUMNS)
    against = ["", "", "", ""]
    if peer:
        against = [
            peer[0],
            str(peer[1]),
            ratio(peer[1].seconds / ours.seconds, floor),
            f"{floor}×" if floor else "",
        ]
    near = ""
    if limit:
        times = ours.seconds / limit[1]
        near = _marked(
            f"{times:.2f}×" if times < 10 else f"{times:.0f}×", ceiling and times > ceiling
        )
        near += f" {limit[0]}" + (f" (at most {ceiling:.3g}×)" if ceiling else "")
    row(work, interface, str(ours), *against, near)


def ratio(value, floor=None):
    """Bold if it is under its floor, or without one, if the peer wins."""
    return _marked(f"{value:.2f}×" if value < 10 else f"{value:.1f}×", value < (floor or 1))


def duration(seconds):
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * s >= 1 or s == 1e6
    )
    return (
        f"{seconds * scale:.3g} {unit}"
        if seconds * scale < 999
        else f"{seconds * scale:.0f} {unit}"
    )


def _marked(text, is_short):
    return f"**{text}**" if is_short else text
