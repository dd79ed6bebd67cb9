"""Saves a model as a JSON file, and loads it: the public ``save`` and ``load``.

The file holds the stored form of ``form.py``, with the estimator's name, its parameters and a
checksum.
"""

from __future__ import annotations

import importlib
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any, NoReturn

from .._config.limits import check_limit
from .._config.params import RULES
from .._model.fitted import ESTIMATORS, FittedModel, check_estimator_type, fitted_tree
from .._native.files import atomic_write
from .form import check_format, encode_model, restore_model
from .migrations import default_parameters
from .parameters import decode_parameter, encode_parameter
from .values import entry, require

MAX_FILE_BYTES = 2**30
MAX_JSON_VALUES = 20_000_000  # each costs far more memory than its bytes in the file


def save(model: FittedModel, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a JSON file, from which :func:`load` predicts bit for bit the same.

    For what the file holds, see :doc:`/file-format`.

    Parameters
    ----------
    model : estimator
        A fitted lrtc estimator.
    path : str or path-like
        The file to write. A failed write leaves an old file whole.

    Raises
    ------
    TypeError
        If the model is of a subclass, or has labels that JSON cannot hold. Use pickle for those.

    See Also
    --------
    load : Reads the file.

    Examples
    --------
    >>> import lrtc, tempfile
    >>> X, y = lrtc.datasets.make_loans(1000)
    >>> model = lrtc.LogisticModelTree().fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lrtc.save(model, f"{folder}/model.json")
    ...     restored = lrtc.load(f"{folder}/model.json")
    >>> bool((restored.predict_proba(X) == model.predict_proba(X)).all())
    True
    """
    check_estimator_type(model, "save")
    name = type(model).__name__
    if type(model).__module__ != "lrtc":
        raise TypeError(f"A file cannot hold the code of the subclass {name}; use pickle.")
    fitted_tree(model)
    stored = encode_model(model)
    fitted = stored.pop("fitted")
    if "classes_" in vars(model) and fitted["classes"] is None:
        raise TypeError(
            f"JSON cannot hold labels such as {model.classes_[0]!r}. "
            "Fit on text or numbers, or use pickle."
        )
    params = {key: encode_parameter(value) for key, value in model.get_params(deep=False).items()}
    stored.update(estimator=name, params=params, checksum=_checksum(fitted), fitted=fitted)
    _build_model(stored)  # never write what cannot be read
    # A lone surrogate has no UTF-8 form, and its Python escape is also its JSON escape.
    content = "".join([*_lay_out(stored), "\n"]).encode(errors="backslashreplace")
    _check_size(content)
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read the estimator that :func:`save` wrote.

    Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        A model file from this release or an earlier one.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is no model, is damaged or edited, or is of a newer format.

    See Also
    --------
    save : Writes the file.

    Examples
    --------
    >>> import lrtc, tempfile
    >>> model = lrtc.LogisticModelTree(max_depth=2).fit(*lrtc.datasets.make_loans(1000))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lrtc.save(model, f"{folder}/model.json")
    ...     lrtc.load(f"{folder}/model.json")
    LogisticModelTree(max_depth=2)
    """
    try:
        stored = _parse(_read(path))
        model = _build_model(stored)
        intact = entry(stored, "checksum", int) == _checksum(stored["fitted"])
        require(intact, "its checksum does not match, so it has changed since it was saved")
    except RecursionError:
        raise ValueError(f"Cannot load {os.fspath(path)}. It is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None
    return model


def _read(path: str | os.PathLike[str]) -> bytearray:
    """Read a file's bytes, and stop as soon as they pass the size limit."""
    content = bytearray()
    with open(os.fspath(path), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        # A pipe has no size to check in advance.
        while max(size, len(content)) <= MAX_FILE_BYTES and (block := file.read(2**22)):
            content += block
    _check_size(content, size)
    return content


def _check_size(content: bytes | bytearray, size: int = 0) -> None:
    """Refuse a file that has too many bytes or JSON values, before it is parsed."""
    check_limit(max(size, len(content)), MAX_FILE_BYTES, "bytes in a model file")
    if len(content) > MAX_JSON_VALUES:
        check_limit(sum(map(content.count, b",[{")), MAX_JSON_VALUES, "values in a model file")


def _parse(content: bytearray) -> Any:
    try:
        return json.loads(content, parse_constant=_refuse_constant)
    except ValueError as error:
        raise ValueError(f"It is cut short, or is not an lrtc model in JSON: {error}.") from None


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def _build_model(stored: Any) -> FittedModel:
    """Make the fitted estimator that a parsed file describes."""
    check_format(stored)
    name = entry(stored, "estimator", str)
    require(name in ESTIMATORS, "it names an unknown estimator")
    estimator = getattr(importlib.import_module("lrtc"), name)
    model = estimator(**default_parameters(estimator, stored["version"]))
    for key, value in entry(stored, "params", dict).items():
        require(key in vars(model), f"{name} has no parameter {key[:50]!r}")
        setattr(model, key, decode_parameter(key, value))
    # Prediction reads no other parameter, and fit checks them all.
    require(RULES["n_jobs"].allows(model.n_jobs), f"'n_jobs' is not {RULES['n_jobs'].words}")
    restore_model(model, entry(stored, "fitted", dict), stored["version"])
    return model


def _checksum(fitted: dict[str, Any]) -> int:
    """Compute a CRC-32 that does not depend on spacing or on the order of keys."""
    return zlib.crc32(json.dumps(fitted, sort_keys=True, separators=(",", ":")).encode())


def _lay_out(value: Any, indent: str = "\n") -> Iterator[str]:
    """Yield the text of a JSON value, with a line for each entry and each array on one line."""
    if type(value) is not dict or "shape" in value:
        yield json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return
    for position, (key, item) in enumerate(value.items()):
        yield f'{"," if position else "{"}{indent} "{key}": '
        yield from _lay_out(item, indent + " ")
    yield indent + "}"
