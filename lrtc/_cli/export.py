"""``lrtc export``."""

from __future__ import annotations

from argparse import Namespace

import lrtc

from .._files import atomic_write
from .outputs import check_output, write_text


def run(options: Namespace) -> None:
    path = options.output
    check_output(
        path, [f".{options.format}"] if options.format else [".sql", ".onnx"], [options.model]
    )
    model = lrtc.load(options.model)
    if options.format != "onnx" and not (path and path.suffix.lower() == ".onnx"):
        dialect = {"dialect": options.dialect} if options.dialect else {}
        write_text(lrtc.to_sql(model, options.table, **dialect), path)
    elif path is None:
        raise ValueError("ONNX is not text. Name a file for it, as in -o model.onnx.")
    else:
        with atomic_write(path) as temporary:
            temporary.write_bytes(lrtc.to_onnx(model).SerializeToString())
