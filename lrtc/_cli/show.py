"""``lrtc show``, ``export``, ``scorecard`` and ``rating``: write a saved model in another form.

These subcommands read no data. Each passes its options to a function of the library.
"""

from __future__ import annotations

import shlex
from argparse import Namespace
from typing import Any

import lrtc

from .._data.bins import exact_text
from .._explain.wording import number, printable
from .._model.fitted import FittedModel
from .._model.view import labels_of
from .._native.files import atomic_write
from .._scorecard import Scorecard
from .arguments import FORMATS
from .options import asked_reasons, card_if_asked, find_class, make_card, picture_options
from .outputs import PICTURES, TABLES, check_output, draw, print_frame, write_frame, write_text


def show(options: Namespace) -> None:
    """Run ``lrtc show``."""
    check_output(options.output, [*PICTURES, ".txt"], [options.model])
    model = lrtc.load(options.model)
    target = find_class(labels_of(model), options.odds_of, "--odds-of")
    if options.output and options.output.suffix.lower() in PICTURES:
        depth = {"max_depth": options.max_depth} if options.picture == "tree" else {}
        draw(
            model,
            options.output,
            options.picture,
            target=target,
            **depth,
            **picture_options(options),
        )
    elif options.picture != "tree":
        raise ValueError(f"--picture needs -o with a name that ends in {' or '.join(PICTURES)}.")
    else:
        text = lrtc.export_text(
            model, form=options.form, target=target, max_depth=options.max_depth
        )
        write_text(text, options.output)


def export(options: Namespace) -> None:
    """Run ``lrtc export``."""
    path = options.output
    formats = [options.format] if options.format else FORMATS
    check_output(path, [f".{each}" for each in formats], [options.model])
    suffix = path.suffix.lower()[1:] if path else ""
    chosen = suffix if suffix in formats else formats[0]
    if chosen != "sql" and (options.reasons or options.reasons_for):
        raise ValueError(f"Only SQL takes --reasons, and this is {chosen.upper()}.")
    if chosen == "onnx" and options.points:
        raise ValueError("Only SQL and PMML take --points, and this is ONNX.")
    model = lrtc.load(options.model)
    card = card_if_asked(model, options)
    if chosen == "sql":
        write_text(_sql(model, card, options), path)
    elif chosen == "pmml":
        write_text(lrtc.to_pmml(model, points=card or False), path)
    elif path is None:
        raise ValueError("ONNX is not text. Name a file for it, as in -o model.onnx.")
    else:
        with atomic_write(path) as temporary:
            temporary.write_bytes(lrtc.to_onnx(model).SerializeToString())


def _sql(model: FittedModel, card: Scorecard | None, options: Namespace) -> str:
    n_reasons, explained = asked_reasons(labels_of(model), options)
    return lrtc.to_sql(
        model,
        options.table,
        options.dialect,
        keep=options.keep,
        points=card or False,
        reasons=n_reasons,
        target=explained,
    )


def scorecard(options: Namespace) -> None:
    """Run ``lrtc scorecard``."""
    path = options.output
    check_output(path, [".xlsx", *TABLES], [options.model])
    card = make_card(lrtc.load(options.model), options)
    if options.as_options:
        if path is not None:
            raise ValueError("--as-options prints its result, so it takes no -o.")
        print(shlex.join(x for pair in card.bins.items() for x in _bins_option(*pair)))
    elif path is None:
        print(card)
    elif path.suffix.lower() == ".xlsx":
        card.to_excel(path)
        print(f"Wrote {path}.")
    else:
        write_frame(card.table, path)


def _bins_option(name: Any, values: list[Any]) -> list[str]:
    """Return the ``--bins`` option for one feature's edges or groups, or nothing if it has none."""

    def word(value: Any) -> str:
        if value is None:
            return "missing"
        return exact_text(value) if isinstance(value, float) else str(value)

    if values and isinstance(values[0], list):
        return ["--bins", f"{name}={'/'.join(','.join(map(word, group)) for group in values)}"]
    return ["--bins", f"{name}={','.join(map(word, values))}"] if values else []


def rating(options: Namespace) -> None:
    """Run ``lrtc rating``."""
    check_output(options.output, TABLES, [options.model])
    table = lrtc.rating_table(lrtc.load(options.model))
    if options.output:
        write_frame(table, options.output)
        return
    for (node, segment), lines in table.groupby(["node", "segment"]):
        heading = f"Node {node}, where {printable(segment)}:" if node else "All rows:"
        lines = lines.assign(value=lines["value"].map(_short)).drop(columns=["node", "segment"])
        print_frame(heading, lines, ["feature"])


def _short(value: Any) -> Any:
    """Round a knot for printing, and leave a level as it is."""
    return number(value, 5) if isinstance(value, float) else value
