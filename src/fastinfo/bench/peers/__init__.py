"""The libraries that fastinfo is raced against. Each is imported only when it takes part."""

import importlib
import importlib.util
from typing import NamedTuple

from fastinfo.bench.peers.base import Peer


class _Source(NamedTuple):
    module: str
    peer_class: str
    needs: tuple[str, ...]


PEERS = {
    "numpy": _Source("with_numpy", "NumPy", ("numpy",)),
    "scipy": _Source("with_scipy", "SciPy", ("scipy",)),
    "torch": _Source("with_torch", "Torch", ("torch",)),
    "torch-compile": _Source("with_torch", "CompiledTorch", ("torch",)),
    "jax": _Source("with_jax", "Jax", ("jax", "jaxlib")),
    "onnxruntime": _Source("with_onnxruntime", "OnnxRuntime", ("onnxruntime", "onnx")),
    "sklearn": _Source("specialists", "ScikitLearn", ("sklearn",)),
    "numkong": _Source("specialists", "NumKong", ("numkong",)),
    "fastjsd": _Source("specialists", "FastJsd", ("fastjsd",)),
}


def missing_modules(name: str) -> list[str]:
    return [module for module in PEERS[name].needs if importlib.util.find_spec(module) is None]


def installed_peers() -> list[str]:
    """The default field. torch.compile takes seconds a cell, so it runs only on request."""
    return [name for name in PEERS if name != "torch-compile" and not missing_modules(name)]


def load_peer(name: str, threads: int) -> Peer:
    source = PEERS[name]
    module = importlib.import_module(f"{__name__}.{source.module}")
    return getattr(module, source.peer_class)(name, threads)
