"""``lrtc export``."""

from __future__ import annotations

from argparse import Namespace

import lrtc

from .._native.files import atomic_write
from .outputs import check_output, write_text


def run(options: Namespace) -> None:
    path = options.output
    suffixes = [f".{options.format}"] if options.format else [".sql", ".onnx"]
    check_output(path, suffixes, [options.model])
    model = lrtc.load(options.model)
    if options.format != "onnx" and not (path and path.suffix.lower() == ".onnx"):
        write_text(lrtc.to_sql(model, options.table, options.dialect, keep=options.keep), path)
    elif path is None:
        raise ValueError("ONNX is not text. Name a file for it, as in -o model.onnx.")
    else:
        with atomic_write(path) as temporary:
            temporary.write_bytes(lrtc.to_onnx(model).SerializeToString())
