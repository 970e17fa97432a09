# ruff: noqa: RUF001
"""A row of the table: our figure, the figure that it is compared with, and the target."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None
    less: float | None = None
    """The target, if theirs must be at least this many times ours."""
    within: float | None = None
    """The target, if ours must be at most this many times theirs."""
    plus: float | None = None
    """The target, if ours must exceed theirs by less than this."""
    beside: str = ""
    group: str = ""
    """Of the rows that share a group, the manual shows only the worst, which is the one with the
    least margin."""

    @property
    def margin(self):
        """1 is exactly on target, and more is better. None if there is no target or no peer."""
        if self.theirs is None:
            return None
        if self.less:
            return self.theirs / self.less / self.ours
        if self.within:
            return self.theirs * self.within / self.ours
        return self.plus and (self.theirs + self.plus) / self.ours

    @property
    def result(self):
        if self.theirs is None:
            return ""
        if self.plus:
            return f"{figure(self.ours - self.theirs)} {self.unit} more"
        if self.within or self.ours > self.theirs:
            return f"{self.ours / self.theirs:.2f}× as much"
        return f"{figure(self.theirs / self.ours)}× less"

    @property
    def target(self):
        if self.margin is None:
            return ""
        wanted = (
            (self.less and f"{self.less:g}× less")
            or (self.within and f"at most {self.within:g}×")
            or f"under {self.plus:g} {self.unit} more"
        )
        return f"{wanted}: {'met' if self.margin >= 1 else '**missed**'}"

    def cells(self):
        ours = f"{figure(self.ours)} {self.unit}" + (f" ({self.beside})" if self.beside else "")
        theirs = "" if self.theirs is None else f"{self.against}: {figure(self.theirs)} {self.unit}"
        return self.work, ours, theirs, self.result, self.target


def worst_of_each_group(rows):
    """The rows for the manual. Each group stands where its first row did."""
    kept = {}
    for position, row in enumerate(rows):
        key = row.group or position
        if key not in kept or row.margin < kept[key].margin:
            kept[key] = row
    return [_as_worst(row) if row.group else row for row in kept.values()]


def _as_worst(row):
    case = row.work.replace(row.group, "").strip(",: ")
    return replace(row, work=f"{row.group}, at worst: {case}")


def figure(value):
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}"


def table(rows):
    lines = [("Work", "Doorward", "Against", "Result", "Target"), ("---",) * 5]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines + [r.cells() for r in rows])
