"""Options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import Any

import adajax

METHODS = {
    "ogd": ("OGD", adajax.ogd),
    "heavy_ball": ("Heavy ball", adajax.heavy_ball),
    "nesterov": ("Nesterov", adajax.nesterov),
    "adagrad": ("AdaGrad", adajax.adagrad),
    "adagrad_norm": ("AdaGrad-Norm", adajax.adagrad_norm),
    "adagrad_rda": ("AdaGrad-RDA", adajax.adagrad_rda),
    "adam": ("Adam", adajax.adam),
    "adamax": ("AdaMax", adajax.adamax),
    "amsgrad": ("AMSGrad", adajax.amsgrad),
    "rmsprop": ("RMSProp", adajax.rmsprop),
    "adadelta": ("AdaDelta", adajax.adadelta),
}

_READING = (
    "label",
    "bits",
    "drop",
    "separator",
    "header",
    "decimal",
    "date_format",
    "encoding",
    "format",
    "dimension",
)


def method_name(text: str) -> str:
    if (name := text.strip().lower().replace("-", "_")) not in METHODS:
        raise argparse.ArgumentTypeError(f"unknown method {text!r}; choose from {', '.join(METHODS)}")
    return name


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def non_negative(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, 0 or more")
    return value


def output_path(text: str) -> Path:
    """Checked before the work starts, so that none is lost to a typing slip."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {text!r}: it is a folder")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {text!r}: there is no folder {str(path.parent)!r}")
    return path


def plot_path(text: str) -> Path:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"})  # pgf needs LaTeX
    if (path := output_path(text)).suffix.lower().lstrip(".") not in formats:
        raise argparse.ArgumentTypeError(f"{text!r} must end in one of {', '.join(formats)}")
    return path


def new_axes() -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(7, 4.5), dpi=150, layout="constrained").subplots()


def _kind(text: str) -> tuple[str, str]:
    column, separator, kind = text.rpartition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=KIND")
    return column, kind.lower()


def add_layout(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("reading the file (all inferred by default)")
    group.add_argument("--format", type=str.lower, choices=("libsvm", "csv", "parquet"))
    group.add_argument("--separator", type=lambda text: text.replace("\\t", "\t"))
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the columns have names"
    )
    group.add_argument("--decimal", help="the decimal mark")
    group.add_argument("--date-format", help="such as %%d/%%m/%%Y")
    group.add_argument("--encoding")
    return group


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = add_layout(parser)
    group.add_argument("--label", help="the label column's name, or its position from 0")
    group.add_argument(
        "--bits", type=whole_number, help="hash categories and words into 2^BITS features (20)"
    )
    group.add_argument("--dimension", type=whole_number, help="a LIBSVM file's number of features")
    group.add_argument(
        "--drop", action="append", metavar="COLUMN", help="leave a column out; may be repeated"
    )
    kinds = "number, count, category, text or date; may be repeated"
    group.add_argument("--kind", action="append", type=_kind, metavar="COLUMN=KIND", help=kinds)


def reading(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``adajax.data`` that were given."""
    given = {name: value for name in _READING if (value := getattr(options, name, None)) is not None}
    return given | ({"kinds": dict(options.kind)} if getattr(options, "kind", None) else {})
