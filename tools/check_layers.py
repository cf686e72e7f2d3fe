"""Fail if a layer of the native source uses a name or a file of a layer that it must not know.

Included files share one namespace, so the compiler cannot see such a crossing.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

NATIVE = Path(__file__).parents[1] / "src/fastinfo/_native"
BASE = {"simd", "system", "job"}
KERNELS_MODULE = {"loop", "maths", "kernels"}
MAY_USE = {
    "simd": set(),
    "system": set(),
    "job": set(),
    "engine": {"system", "job"},
    "counting": {"job", "engine"},
    "loop": BASE,
    "maths": BASE | {"loop"},
    "kernels": BASE | {"loop", "maths"},
}
# What the mathematics must leave to the traversal, though it may call that layer.
TRAVERSALS_OWN = re.compile(r"\.(plan|workspace|services|stride|line_stride|itemsize)\b")

COMMENT = re.compile(r'""".*?"""|(?:#(?!include)|//)[^\n]*', re.DOTALL)
DEFINITION = re.compile(
    r"^(?:cdef|ctypedef|def) [^=(:\n]*?\(?\*?(\w+)\)?(?: \"\w+\")?[(:]|^    ([A-Z][A-Z0-9_]+) = ",
    re.MULTILINE,
)
# A name that is called, or spelt like a type or a constant. Other names are local variables.
USE = re.compile(r"(?<![.\w])([A-Z]\w+|\w+(?=\())")
IMPORT = re.compile(r'(?:_native\.|(?:include|extern from) "(?:\.\./)?)(\w+)[./]')


def crossings(native: Path) -> Iterator[str]:
    sources = {
        path: COMMENT.sub("", path.read_text("utf-8"))
        for layer in MAY_USE
        for path in sorted((native / layer).rglob("*"))
        if path.suffix in {".pxd", ".pxi", ".h"}
    }
    layers = {path: path.relative_to(native).parts[0] for path in sources}
    homes: dict[str, set[str]] = {}
    for path, code in sources.items():
        for names in DEFINITION.findall(code) if path.suffix != ".h" else []:
            homes.setdefault("".join(names), set()).add(layers[path])
    for path, code in sources.items():
        allowed = MAY_USE[layers[path]] | {layers[path]}
        for layer in set(IMPORT.findall(code)) & MAY_USE.keys() - allowed:
            yield f"{path}: imports from {layer}/"
        # The engine and the kernels are separate modules, so they may reuse each other's names.
        same_module = KERNELS_MODULE if layers[path] in KERNELS_MODULE else {"engine"}
        if layers[path] in same_module:
            for name in sorted(set(USE.findall(code)) & homes.keys()):
                if not homes[name] & allowed and homes[name] & same_module:
                    yield f"{path}: uses {name} from {'/, '.join(sorted(homes[name]))}/"
        if layers[path] in {"maths", "kernels"}:
            for field in sorted(set(TRAVERSALS_OWN.findall(code))):
                yield f"{path}: reads .{field}, which is the traversal's business"


if __name__ == "__main__":
    sys.exit("\n".join(crossings(NATIVE)) or 0)
