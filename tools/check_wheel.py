"""Fail unless a wheel is small, holds only the package, and needs no DLL that Python lacks."""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

MAX_BYTES = 5_000_000
ALLOWED_SUFFIXES = {".py", ".pyi", ".so", ".pyd", ".typed"}
# Python itself, and the parts of Windows that Python itself needs.
ALLOWED_DLLS = re.compile(r"(python3\d+t?|kernel32|api-ms-win-crt-[\w-]+)\.dll")


def needed_dlls(archive: zipfile.ZipFile, module: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["objdump", "-p", archive.extract(module.as_posix(), folder)]
        headers = subprocess.check_output(command, text=True)
    return re.findall(r"dll name: (\S+)", headers.lower()) or sys.exit(f"cannot read {module}")


wheel = Path(sys.argv[1])
with zipfile.ZipFile(wheel) as archive:
    files = [Path(entry.filename) for entry in archive.infolist() if not entry.is_dir()]
    dlls = {dll for file in files if file.suffix == ".pyd" for dll in needed_dlls(archive, file)}
strays = [
    str(file)
    for file in files
    if not file.parts[0].endswith(".dist-info")
    and (file.parts[0] != "fastinfo" or file.suffix not in ALLOWED_SUFFIXES)
]
size = wheel.stat().st_size
print(f"{wheel}: {size / 1e6:.2f} MB, {len(files)} files")
if strays:
    sys.exit(f"these do not belong in the wheel: {', '.join(strays)}")
if missing := sorted(dll for dll in dlls if not ALLOWED_DLLS.fullmatch(dll)):
    sys.exit(f"the wheel needs DLLs that Python may lack: {', '.join(missing)}")
if size > MAX_BYTES:
    sys.exit(f"the wheel is over {MAX_BYTES / 1e6:g} MB")
