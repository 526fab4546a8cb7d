"""What `shardgrad check` and `shardgrad init` show of a column."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: str  # a feature type, or sparse, target, weight or ignored
    missing: float = 0.0  # the share of rows
    distinct: int | None = None  # None where values are not counted, as in vectors
    distinct_is_exact: bool = True  # else `distinct` is a lower bound
    left_out: str | None = None  # why the model does not get it
    gives_target_away: bool = False
