"""The optional parts of an installation, and how to get one that is missing."""

import importlib.util
import sys

from daq.errors import InputError

EXTRA_OF_MODULE = {
    module: extra
    for extra, modules in {
        "pi": "gpiod smbus2",
        "predict": "jinja2 joblib lifelines onnxruntime scipy sklearn threadpoolctl xgboost",
        "train": "onnx onnxscript torch",
        "cluster": "dask distributed",
        "parquet": "pyarrow",
    }.items()
    for module in modules.split()
}


def install_advice(module: str, extra: str) -> str:
    # pip takes the extra from the installed copy, wherever that came from.
    line = f'{sys.executable} -m pip install "propbench[{extra}]"'
    return f"This needs {module}. Install it with:\n{line}"


def require(module: str) -> None:
    """Refuse now, and not after a minute's work or from a worker."""
    if not importlib.util.find_spec(module):
        raise InputError(install_advice(module, EXTRA_OF_MODULE[module]))
