#!/bin/sh
# Set up CPython for aarch64 Linux, with wheels of the requirements on standard input, in a
# directory for qemu-aarch64. Its version is that of PYTHON.
# Usage: aarch64_root.sh DIRECTORY PYTHON
set -eu
version=$("$2" -c 'import sysconfig; print(sysconfig.get_python_version())')
rm -rf "$1"
micromamba create -q -y -p "$1" --platform linux-aarch64 -c conda-forge "python=$version" < /dev/null
"$2" -m pip install -q --upgrade --no-warn-conflicts --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 --target "$1/lib/python$version/site-packages" -r /dev/stdin

# Cython cannot start its workers under qemu, so its own files must not make its output look stale.
find "$1" -name '*.pxd' -exec touch -t 200001010000 {} +
