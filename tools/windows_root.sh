#!/bin/sh
# Set up Windows' CPython under Wine, with Windows wheels of the requirements on standard input.
# DIRECTORY/python then runs it. Its version is that of PYTHON, which will cross-compile for it.
# Usage: windows_root.sh DIRECTORY PYTHON
set -eu
mkdir -p "$1"
root=$(cd "$1" && pwd)
version=$("$2" -c 'import sysconfig; print(sysconfig.get_python_version())')

# pip decides markers for this system, so it would miss pytest's need for colorama.
{ cat; echo pip; echo colorama; } > "$root/requirements.txt"
rm -rf "$root/cpython"
micromamba create -q -y -p "$root/cpython" --platform win-64 -c conda-forge "python=$version"
"$2" -m pip install -q --no-compile --no-warn-conflicts --only-binary :all: --platform win_amd64 \
    --target "$root/cpython/Lib/site-packages" -r "$root/requirements.txt"

# Wine 8 aborts in this module and this function, which Python can do without.
rm -f "$root/cpython/DLLs/_wmi.pyd"
echo "import _winapi; del _winapi.CopyFile2" > "$root/cpython/Lib/site-packages/wine.pth"

cat > "$root/python" <<'END'
#!/bin/bash
set -o pipefail
root=$(cd "$(dirname "$0")" && pwd)
export WINEPREFIX="$root/prefix" WINEPATH="$root/cpython/Library/bin" WINEDEBUG=-all
# Use Microsoft's C library, which comes with this Python. Never offer to download Mono or Gecko,
# and end a crashed program instead of opening a debugger.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
export PYTHONIOENCODING=utf-8
unset PYTHONPATH
[ -d "$WINEPREFIX" ] || wine winecfg -v win10 < /dev/null
# Under Wine, Python cannot start if its output is a file, so both streams go through pipes.
{ wine "$root/cpython/python.exe" "$@" 2>&1 >&3 | cat >&2; } 3>&1 | cat
END
chmod +x "$root/python"
"$root/python" -c 'import numpy, platform; print(platform.platform(), "NumPy", numpy.__version__)'
