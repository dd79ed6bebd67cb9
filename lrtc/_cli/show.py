"""``lrtc show``."""

from __future__ import annotations

from argparse import Namespace

import lrtc

from .._model.view import labels_of
from .labels import shown_class
from .outputs import PICTURES, check_output, draw, write_text


def run(options: Namespace) -> None:
    check_output(options.output, [*PICTURES, ".txt"], [options.model])
    model = lrtc.load(options.model)
    target = shown_class(labels_of(model), options.odds_of)
    if options.output and options.output.suffix.lower() in PICTURES:
        depth = {"max_depth": options.max_depth} if options.picture == "tree" else {}
        draw(model, options.output, options.picture, target=target, **depth)
    elif options.picture != "tree":
        raise ValueError(f"--picture needs -o with a name that ends in {' or '.join(PICTURES)}.")
    else:
        text = lrtc.export_text(
            model, form=options.form, target=target, max_depth=options.max_depth
        )
        write_text(text, options.output)
