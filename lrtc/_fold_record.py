"""What a fit found of how its rows depend on each other."""

from __future__ import annotations

from dataclasses import dataclass

KINDS = ("shuffled", "adjacent", "key", "groups", "given", "none")
_WORTH_SAYING = 1.1


@dataclass(frozen=True)
class FoldRecord:
    kind: str  # how the folds were cut: one of KINDS
    key: tuple[str, ...] = ()  # the columns on which the rows of one unit agree
    copies: float = 1.0  # how many rows repeat one observation, on average
    redundancy: float = 1.0  # how many rows hold one row's worth of evidence, copies included

    def describe(self) -> str:
        """A sentence or two; empty for independent rows."""
        found = []
        if self.kind == "adjacent":
            found.append("Neighbouring rows are alike, so each fold was a run of rows.")
        if self.key:
            names = ", ".join(map(repr, self.key[:5])) + ", ..." * (len(self.key) > 5)
            found.append(f"Rows that agree on {names} were taken for one unit's.")
        if self.redundancy >= _WORTH_SAYING:
            what = "copies of a row" if self.copies > 0.95 * self.redundancy else "rows"
            found.append(f"On average, {self.redundancy:,.1f} {what} count as one.")
        return " ".join(found)
