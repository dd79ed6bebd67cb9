"""``lrtc show``."""

from __future__ import annotations

from argparse import Namespace

import lrtc

from .outputs import PICTURES, check_output, draw, write_text


def run(options: Namespace) -> None:
    check_output(options.output, [*PICTURES, ".txt"], [options.model])
    model = lrtc.load(options.model)
    if options.output and options.output.suffix.lower() in PICTURES:
        draw(model, options.output, options.max_depth)
    else:
        write_text(lrtc.export_text(model, max_depth=options.max_depth), options.output)
