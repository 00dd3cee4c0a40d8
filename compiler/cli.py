"""The command line. It imports the compiler only once the arguments are understood."""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxc
from onnxc.target import TARGETS, find_target


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            return int(arguments.command(arguments))
        except onnxc.Error as error:
            print(f"onnxc: error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="onnxc", description=onnxc.__doc__)
    parser.add_argument("--version", action="version", version=f"onnxc {onnxc.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    compile = commands.add_parser("compile", help="write a Python module, a C bundle or a wheel")
    compile.set_defaults(command=_compile)
    compile.add_argument("model", type=Path)
    compile.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="by default, named after the model's file"
    )
    compile.add_argument("--emit", choices=["module", "c", "wheel"], default="module")
    compile.add_argument(
        "--target",
        choices=["native", *TARGETS],
        metavar="T",
        help="one of %(choices)s; by default ONNXC_TARGET, or else native",
    )
    compile.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=N|NAME=LOW..HIGH",
        help="fix or bound a named dimension",
    )
    compile.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="INPUT=1x3x224x224",
        help="replace an input's shape; with commas it takes names too, as ids=batch,128",
    )
    compile.add_argument(
        "--overridable",
        action="append",
        default=[],
        metavar="INITIALIZER",
        help="let a run feed this initializer",
    )
    compile.add_argument(
        "--strict-math", action="store_true", help="no fast algorithm that can spread a NaN"
    )
    return parser


def _compile(arguments: argparse.Namespace) -> int:
    from onnxc import api

    options = api.make_options(
        dict(arguments.dim), dict(arguments.shape), arguments.overridable, arguments.strict_math
    )
    output = arguments.output or Path(api.name_of(Path(arguments.model.stem)))
    write = api.WRITERS[arguments.emit]
    print(write(arguments.model, options, find_target(arguments.target), output))
    return 0


def _dim(text: str) -> tuple[str, int | tuple[int, int]]:
    match = re.fullmatch(r"(.+)=([0-9]+)(?:\.\.([0-9]+))?", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"expected NAME=N or NAME=LOW..HIGH, got {text!r}")
    name, low, high = match.groups()
    if high and int(low) > int(high):
        raise argparse.ArgumentTypeError(f"the bounds in {text!r} go from high to low")
    return name, (int(low), int(high)) if high else int(low)


def _shape(text: str) -> tuple[str, tuple[int | str, ...]]:
    name, _, shape = text.rpartition("=")
    dims = shape.removesuffix(",").split("," if "," in shape else "x") if shape else []
    allowed = r"[0-9]+|[^\W\d].*" if "," in shape else r"[0-9]+"
    if not name or not all(re.fullmatch(allowed, dim.strip()) for dim in dims):
        raise argparse.ArgumentTypeError(
            f"expected INPUT=1x3x224x224, or with commas INPUT=batch,128; got {text!r}"
        )
    return name, tuple(int(dim) if dim.strip().isdecimal() else dim.strip() for dim in dims)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"onnxc: warning: {message}", file=sys.stderr)
