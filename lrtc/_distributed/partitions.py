"""Runs a function over the partitions of a Dask collection, with a result that no worker affects.

``Partitions`` first pairs each partition of X with its y, weights and groups, and refuses input
whose rows might not match. Fitting, scoring, validation and the command all make their passes
through it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from .._data.doubts import made_up_rows
from .._data.tables import as_array, is_lazy
from .._data.targets import checked_weights

_Result = TypeVar("_Result")

_FAN_IN = 8  # the results that one task adds up
_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")  # as Dask names them


class TableRows(NamedTuple):
    """The arguments of ``fit``: for one partition, for other rows in memory, or as collections."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None

    def take(self, places: np.ndarray) -> TableRows:
        """Return the rows at these positions, or in this mask."""
        return TableRows(
            *(None if part is None else getattr(part, "iloc", part)[places] for part in self)
        )


class Partitions:
    """A table in partitions, over which passes can be made.

    A pass calls ``function(rows, index, *shared)`` for each partition that has rows. Its ``label``
    is shown beside the progress bar. ``n_passes`` counts the passes so far. ``select``, if given,
    first checks each partition and returns the rows of it to use.
    """

    def __init__(
        self,
        rows: TableRows,
        verbose: bool = False,
        select: Callable[[TableRows], TableRows] | None = None,
    ) -> None:
        _check(rows)
        with partitions_as_declared():
            self._parts = _paired(rows)
        self._verbose, self._select = verbose, select
        self.n_passes = 0

    def __len__(self) -> int:
        return len(self._parts)

    def total(self, label: str, function: Callable[..., _Result | None], *shared: Any) -> _Result:
        """Make a pass, and return the sum of the results that are not None.

        They are added in a fixed order, so rounding does not depend on the workers.
        """
        import dask

        level = results = self._calls(function, shared)
        while len(level) > 1:
            level = [
                dask.delayed(_add)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)
            ]
        return self._run(label, level, results)[0]  # type: ignore[no-any-return]

    def each(
        self, label: str, function: Callable[..., _Result | None], *shared: Any
    ) -> list[_Result]:
        """Make a pass, and return the results that are not None, in the partitions' order."""
        results = self._calls(function, shared)
        return self._run(label, results, results)

    def _calls(self, function: Callable[..., Any], shared: tuple[Any, ...]) -> list[Any]:
        import dask

        arguments = dask.delayed(_SharedArguments(function, shared, self._select), traverse=False)
        return [dask.delayed(_call)(arguments, part, i) for i, part in enumerate(self._parts)]

    def _run(self, label: str, wanted: list[Any], results: list[Any]) -> list[Any]:
        """Compute the tasks ``wanted``. Progress is counted in the partitions' own ``results``."""
        import dask

        self.n_passes += 1
        label = f"Pass {self.n_passes}: {label}"
        if self._verbose:
            computed = _with_progress(wanted, results, label)
        else:
            computed = dask.compute(*wanted)
        found = [result for result in computed if result is not None]
        if not found:
            raise ValueError("X has no rows, or all of them have a sample_weight of zero.")
        return found


class _SharedArguments:
    """A function and the arguments that all its calls share.

    It is a plain class, since Dask would search a tuple or a dataclass for collections.
    """

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], select: Any
    ) -> None:
        self.function, self.arguments, self.select = function, arguments, select


def _call(shared: _SharedArguments, rows: TableRows, index: int) -> Any:
    """Check that a partition's arguments match, and call the function of the pass on it."""
    for name, part in zip(TableRows._fields[1:], rows[1:], strict=True):
        if part is not None and len(part) != len(rows.X):
            raise ValueError(
                f"Partition {index} has {len(rows.X):,} rows in X, but {len(part):,} in {name}. "
                "Take both from one collection, so that they are partitioned alike."
            )
        if _is_reordered(getattr(part, "index", None), getattr(rows.X, "index", None)):
            raise ValueError(
                f"Partition {index} has its rows in another order in {name} than in X. Persist "
                "the whole table, and take both from that."
            )
    if len(rows.X) and shared.select:
        try:
            rows = shared.select(rows)
        except ValueError as error:
            raise ValueError(f"In partition {index}: {error}") from None
    if not len(rows.X):
        return None
    with made_up_rows():  # that a column is blank in one partition says nothing
        return shared.function(rows, index, *shared.arguments)


def _is_reordered(one: Any, other: Any) -> bool:
    """Return whether two pandas indexes have the same labels in another order."""
    if one is None or other is None or one.equals(other):
        return False
    return len(one.symmetric_difference(other)) == 0


def _add(*results: Any) -> Any:
    found = [result for result in results if result is not None]
    return reduce(operator.add, found) if found else None


def _with_progress(wanted: Sequence[Any], results: Sequence[Any], label: str) -> Any:
    """Compute ``wanted`` with a progress bar, on a local scheduler or on a cluster."""
    import dask
    from tqdm.auto import tqdm
    from tqdm.dask import TqdmCallback

    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "compute"):
        with TqdmCallback(desc=label, unit="task"):
            return dask.compute(*wanted)
    from distributed import as_completed

    # Small marks stand in for the results, which the workers can then let go.
    futures = client.compute([*wanted, *(dask.delayed(_mark)(r) for r in results)])
    marks = futures[len(wanted) :]
    for mark in tqdm(as_completed(marks), label, len(marks), unit="partition"):
        if "error" in (mark.status, futures[0].status):
            break
    return client.gather(futures[: len(wanted)])


def _mark(_: Any) -> None:
    return None


def partitions_as_declared() -> AbstractContextManager[Any]:
    """Return a context in which Dask keeps the partitions that a collection declares.

    Otherwise it joins Parquet files when few columns are read, and X and y no longer match.
    """
    import dask

    return dask.config.set({"optimization.tune.active": False})


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def check_table(X: Any) -> None:
    """Refuse an X that is neither a Dask DataFrame nor a Dask array of dense chunks."""
    if not hasattr(X, "_meta") or X.ndim != 2:
        raise TypeError(f"X must be a Dask DataFrame or a two-dimensional Dask array, not {X!r}.")
    if sparse.issparse(X._meta) or not (_is_frame(X) or isinstance(X._meta, np.ndarray)):
        kind = type(X._meta).__name__
        raise TypeError(
            f"X's chunks must be NumPy arrays, not {kind}, which a sample would fill in."
        )


def _check(rows: TableRows) -> None:
    check_table(rows.X)
    if rows.y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    for name, part in zip(TableRows._fields[1:], rows[1:], strict=True):
        if is_lazy(part) and not (part.ndim == 1 or part.shape[1:] == (1,)):
            raise ValueError(f"{name} must have one value per row, but has several columns.")


def _paired(rows: TableRows) -> list[Any]:
    """Return a delayed ``TableRows`` for each partition, matched by position and not by index."""
    import dask

    given = {name: part for name, part in rows._asdict().items() if part is not None}
    if all(map(_is_frame, given.values())):
        _check_counts({name: part.npartitions for name, part in given.items()})
        # One collection, so that Dask reads a file once.
        options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
        X, *others = given.values()
        bundles = X.map_partitions(_bundled, *others, names=tuple(given), **options)
        # Only when they are optimised together do the columns of one frame share its shuffles.
        for step in bundles.optimize(fuse=False).expr.walk():
            if getattr(step, "func", None) is _bundled:
                own = zip(given, step.args, strict=False)
                _check_shuffles({name: _shuffle_steps(part) for name, part in own})
        return list(bundles.to_delayed())
    parts = {name: _blocks(name, part, rows.X) for name, part in given.items()}
    _check_counts({name: len(blocks) for name, blocks in parts.items()})
    # A frame has its last shuffles only once it is optimised, and an array's are fused by that.
    _check_shuffles({k: _shuffles(parts[k][0] if _is_frame(x) else x) for k, x in given.items()})
    return [
        dask.delayed(_bundled)(*each, names=tuple(given))
        for each in zip(*parts.values(), strict=True)
    ]


def _bundled(*parts: Any, names: tuple[str, ...]) -> TableRows:
    return TableRows(**dict(zip(names, parts, strict=True)))


def _blocks(name: str, part: Any, X: Any) -> list[Any]:
    """Return the delayed partitions of one argument, cut like those of X where that is possible."""
    import dask.array as da

    if _is_frame(part):
        return list(part.to_delayed())
    sizes = (np.nan,) if _is_frame(X) else X.chunks[0]
    if not is_lazy(part):
        if np.isnan(sizes).any():
            raise TypeError(
                f"{name} is in memory, but the sizes of X's partitions are not known, so its rows "
                "cannot be matched to them. Pass a Dask collection that is partitioned as X is."
            )
        shape = len(X) if np.ndim(part) == 0 else np.shape(part)
        part = da.from_array(np.broadcast_to(as_array(part), shape), -1)
    chunks: dict[int, Any] = {1: -1} if part.ndim == 2 else {}
    if not np.isnan([*sizes, part.shape[0]]).any():
        if part.shape[0] != len(X):
            raise ValueError(f"X has {len(X):,} rows, but {name} has {part.shape[0]:,}.")
        chunks[0] = sizes
    return list(part.rechunk(chunks).to_delayed().ravel())


def _check_counts(counts: dict[str, int]) -> None:
    for name, count in counts.items():
        if count != counts["X"]:
            raise ValueError(
                f"X has {counts['X']:,} partitions, but {name} has {count:,}. Take both from one "
                "collection, so that they are partitioned alike. Pass a DataFrame's columns as "
                "they are, since to_dask_array may join partitions."
            )


def _check_shuffles(tasks: dict[str, set[str]]) -> None:
    """Refuse arguments that come from different shuffles, given the shuffles of each.

    A shuffle leaves rows in the order of their arrival, so two runs of one do not match.
    """
    for name, shuffles in tasks.items():
        if shuffles != tasks["X"]:
            raise ValueError(
                f"X and {name} do not come from the same run of a shuffle, sort or merge, so their "
                "rows would not match. Pass the DataFrame's own columns and no arrays, or persist "
                "the whole table and take both from that."
            )


def _shuffles(part: Any) -> set[str]:
    """Return the names of the tasks in a collection's graph that leave rows in any order."""
    graph = part.__dask_graph__() if hasattr(part, "__dask_graph__") else ()
    names = {str(key[0]) for key in graph if isinstance(key, tuple)}
    return {name for name in names if name.startswith(_UNORDERED_TASKS)}


def _shuffle_steps(expression: Any) -> set[str]:
    """Return the same for a frame's optimised expression, without building its graph."""
    names = (str(step.__dask_keys__()[0][0]) for step in expression.walk())
    return {name for name in names if name.startswith(_UNORDERED_TASKS)}


def without_zero_weights(rows: TableRows) -> TableRows | None:
    """Return the rows that have some weight, or None if there are none."""
    if rows.sample_weight is None:
        return rows
    if not np.any(np.asarray(rows.sample_weight)):
        return None
    weights = checked_weights(rows.sample_weight, len(rows.X))
    return rows if weights is None or weights.all() else rows.take(weights > 0)
