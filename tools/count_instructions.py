"""Count the Arm instructions that the kernels execute, where they can only be emulated.

    make count-aarch64 COUNT_ARGS="--functions softmax --dtypes float32 --listing"

qemu logs the instructions of each block (a run without a branch) when it first meets it, and the
block's address each time it runs. The log is limited to the kernel modules, and its length before
and after a call marks that call's part. The counts are exact, but say nothing of stalls or caches.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

EMULATED = """
import json, os, sys
import fastinfo
from fastinfo.bench.cases import build_cases
from fastinfo.bench.inputs import Dataset

log, choices = sys.argv[1], json.loads(sys.argv[2])
mapped = [line.split() for line in open("/proc/self/maps") if "_kernels_" in line]
ranges = ["0x{}..0x{}".format(*words[0].split("-")) for words in mapped if "x" in words[1]]
calls = []
for case in build_cases(**choices) if os.path.exists(log) else []:
    arrays = Dataset(case.data).arguments(case.function)
    start = os.path.getsize(log)
    getattr(fastinfo, case.function.public_name)(*arrays, **case.options)
    calls.append([f"{case.function.name} {case.data}", case.elements, start, os.path.getsize(log)])
print(json.dumps([",".join(ranges), calls]))
"""


def emulate(root: Path, log: Path, choices: dict, qemu_options: list[str]) -> tuple[str, list]:
    """The addresses of the kernels' code, and each call's name, size and part of the log."""
    python = [root / "bin/python", "-c", EMULATED, log, json.dumps(choices)]
    settings = {"FASTINFO_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    command = ["qemu-aarch64", *qemu_options, *python]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def record(root: Path, choices: dict) -> tuple[str, list]:
    """A first run finds where the modules are loaded, and a second logs what runs there."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        ranges, _ = emulate(root, log, choices, [])
        logging = ["-d", "in_asm,exec,nochain", "-dfilter", ranges, "-D", str(log)]
        ranges_again, calls = emulate(root, log, choices, logging)
        if ranges_again != ranges:
            sys.exit("this qemu loaded the kernels at other addresses in the second run")
        return log.read_text(), calls


def read_blocks(log: str) -> dict[int, list[str]]:
    """Each block's instructions, by its address."""
    blocks = {}
    for listing in re.findall(r"^IN:.*\n((?:0x.*\n)+)", log, re.MULTILINE):
        address = int(listing.partition(":")[0], 16)
        blocks[address] = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
    return blocks


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("root", type=Path, help="the folder that aarch64_root.sh filled")
    add("--functions", nargs="+", default=["core"], help="as in fastinfo-bench, like the next two")
    add("--shapes", nargs="+", default=["48x1003"])
    add("--dtypes", nargs="+", default=["float32", "float64"])
    add("--listing", action="store_true", help="print each call's hottest block")
    choices = vars(parser.parse_args())
    root, listing = choices.pop("root"), choices.pop("listing")

    log, calls = record(root, choices)
    blocks = read_blocks(log)
    print(f"{'call':44} {'an element':>10}   hottest block: length, share, elements a run")
    for name, elements, start, end in calls:
        addresses = re.findall(r"^Trace .*?\[\w+/(\w+)/", log[start:end], re.MULTILINE)
        runs = Counter(int(address, 16) for address in addresses)
        executed = Counter({block: count * len(blocks[block]) for block, count in runs.items()})
        ((hottest, its_part),) = executed.most_common(1)
        print(
            f"{name:44} {executed.total() / elements:10.2f}   {len(blocks[hottest]):21}"
            f"{its_part / executed.total():7.0%}{elements / runs[hottest]:16.1f}"
        )
        if listing:
            print(*(f"    {line}" for line in blocks[hottest]), sep="\n")


if __name__ == "__main__":
    main()
