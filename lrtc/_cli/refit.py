"""``lrtc refit``."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

import lrtc

from .._data.tables import is_lazy
from .._explain.wording import class_text, count
from .._model.view import labels_of
from .frames import print_frame
from .labels import shown_class
from .outputs import check_output, write_text
from .rows import labelled_rows, taking_rows


def run(options: Namespace) -> None:
    check_output(options.output, [".json"], [options.model, options.file])
    model = lrtc.load(options.model)
    labels = labels_of(model)
    target = shown_class(labels, options.odds_of)
    old = taking_rows(model)
    with labelled_rows(model, options) as ((X, y, weights), n_rows):
        old.verbose = is_lazy(X) or model.verbose
        new = old.refit(X, y, weights, parts=options.parts)  # type: ignore[attr-defined]
        new.encoding_, new.verbose = model.encoding_, model.verbose
        is_shifted = bool(model.tree_.class_offset.any())
        measure = partial(
            lrtc.validation_table,
            X=X,
            y=y,
            sample_weight=weights,
            target=target,
            true_risk=is_shifted,
        )
        before, after = measure(old), measure(taking_rows(new))
    print(f"Refitted the {options.parts} on {count(n_rows, 'row')} from {options.file}.\n")
    write_text(lrtc.export_text(new, target=target), None)
    table = before.filter(["class"] * (len(labels) > 2) + ["leaf", "rows", "observed"])
    table = table.assign(before=before["predicted"], after=after["predicted"])
    mean = "prediction"
    if labels:
        event = class_text(before["class"].iloc[0], model.summary_.target)
        mean = f"probability of {event}" if len(labels) == 2 else "probability"
    plain = ", without the class weights" * is_shifted
    print_frame(f"The mean {mean} in these rows{plain}:", table, ["class", "leaf"])
    lrtc.save(new, options.output)
    print(f"\nWrote {options.output}.")
