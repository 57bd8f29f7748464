"""Fuzzes the readers and the compiler with atheris. Run it from the repository's root.

Seeds come from the project's own models. Each distinct finding is kept in FOLDER/findings with its traceback, and
fuzzing goes on. The exit status is 1 if there is any.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

SHARES = {
    "compile": 0.67, "file": 0.07, "module": 0.09, "flexbuffer": 0.03, "attributes": 0.03, "checkpoint": 0.03,
    "bundle": 0.05, "template": 0.03,
}  # fmt: skip
SHORTEST_RUN_SECONDS = 3


def fuzz(target: str, folder: Path, seconds: float) -> None:
    """A crash ends a worker, so another takes over for the time that is left."""
    deadline = time.monotonic() + seconds
    with (folder / f"{target}.log").open("a") as log:
        while (left := deadline - time.monotonic()) >= SHORTEST_RUN_SECONDS:
            command = [sys.executable, "-m", "tools.fuzz.worker", target, str(folder), str(int(left))]
            subprocess.run(command, stdout=log, stderr=log, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="holds seeds, corpus and findings")
    parser.add_argument("--seconds", type=float, default=600, help="in total")
    parser.add_argument("--target", action="append", choices=SHARES, help="default: all")
    arguments = parser.parse_args()
    folder, targets = arguments.folder, arguments.target or list(SHARES)
    (folder / "findings").mkdir(parents=True, exist_ok=True)
    if not (folder / "seeds").exists():
        subprocess.run([sys.executable, "-m", "tools.fuzz.seeds", str(folder / "seeds")], check=True)
    started = time.monotonic()
    for target in targets:
        fuzz(target, folder, arguments.seconds * SHARES[target] / sum(SHARES[each] for each in targets))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    findings = sorted(path for path in (folder / "findings").iterdir() if path.suffix != ".txt")
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"{wall:.0f} s wall, {cpu:.0f} s CPU, {len(findings)} findings", *findings, sep="\n")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
