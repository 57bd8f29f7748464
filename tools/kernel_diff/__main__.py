"""Shows which kernels differ between two commits, on every target: `python -m tools.kernel_diff`.

It compares each dispatch's LLVM text, packed constants, bindings and launch, and exits with 1 if any differs.
Results are kept in build/kernel-diff, by the content of the source and of the model.
"""

import argparse
import difflib
import gzip
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import xxhash

from tools.kernel_diff import models

ROOT = Path(__file__).parents[2]
STORE = ROOT / "build/kernel-diff"
SOURCES = ("iree_core", "tflite_shim", "tools/kernel_diff")
TARGETS = (
    "x86-64-v2",
    "x86-64-v3",
    "x86-64-v3+avxvnni",
    "x86-64-v4",
    "x86-64-v4+avx512vbmi+avx512vnni",
    "x86-64-v4+amx-int8+avx512vbmi+avx512vnni",
    "aarch64",
    "aarch64+dotprod+fullfp16",
    "aarch64+dotprod+fullfp16+i8mm",
)

Dispatches = list[dict[str, str]]


def check_out(commit: str | None, folder: Path) -> None:
    """None is the working tree, copied so that it may be edited meanwhile. Nothing is run, so its extensions serve."""
    for source in SOURCES:
        ignored = shutil.ignore_patterns("__pycache__", *(["*.py"] if commit else []))
        shutil.copytree(ROOT / source, folder / source, ignore=ignored)
    if commit:
        subprocess.run(["git", "archive", "-o", folder / "source.zip", commit, *SOURCES], cwd=ROOT, check=True)
        shutil.unpack_archive(folder / "source.zip", folder)


def results_of(commit: str | None, cases: list[tuple[Path, str]]) -> list[Dispatches]:
    """For each model and target. Only those that this source has not met are compiled."""
    with tempfile.TemporaryDirectory() as folder:
        check_out(commit, Path(folder))
        source = xxhash.xxh3_64_hexdigest(b"\0".join(path.read_bytes() for path in sorted(Path(folder).rglob("*.py"))))
        (STORE / source).mkdir(exist_ok=True)
        digests = {model: xxhash.xxh3_64_hexdigest(model.read_bytes()) for model in {model for model, _ in cases}}
        files = [STORE / source / f"{digests[model]}-{target}.json" for model, target in cases]
        jobs = [(*case, file) for case, file in zip(cases, files, strict=True) if not file.exists()]
        request = json.dumps([STORE / "code", jobs], default=str).encode()
        subprocess.run([sys.executable, "-m", "tools.kernel_diff.record"], input=request, cwd=folder, check=True)
    return [json.loads(file.read_text("utf-8")) for file in files]


def differences(before: Dispatches, after: Dispatches) -> Iterator[tuple[str, str, str, str]]:
    """The operators, what differs, and its two values."""
    for old, new in itertools.zip_longest(before, after, fillvalue={"operators": "nothing"}):
        if old["operators"] != new["operators"] or old.keys() != new.keys():
            yield old["operators"], "dispatches", old.get("error", old["operators"]), new.get("error", new["operators"])
            return
        yield from ((old["operators"], key, old[key], new[key]) for key in old if old[key] != new[key])


def code_difference(*hashes: str) -> str:
    before, after = (gzip.decompress((STORE / "code" / name).read_bytes()).decode().splitlines() for name in hashes)
    return "\n".join(difflib.unified_diff(before, after, *hashes, lineterm=""))


def built_models() -> Iterator[Path]:
    for name, content in models.built():
        (path := STORE / "models" / f"{name}.tflite").write_bytes(content)
        yield path


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.kernel_diff", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files, folders or lists; by default, some are built")
    parser.add_argument("--base", default="HEAD", help="the earlier commit (default: HEAD)")
    parser.add_argument("--commit", help="the later commit (default: the working tree)")
    parser.add_argument("--target", action="append", help="compare on this target only; may be repeated")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print how the first N kernels' text differs")
    arguments = parser.parse_args()
    for folder in ("code", "models"):
        (STORE / folder).mkdir(parents=True, exist_ok=True)
    paths = [path.resolve() for each in arguments.models for path in models.named(each)] or list(built_models())
    cases = list(itertools.product(paths, arguments.target or TARGETS))
    before, after = results_of(arguments.base, cases), results_of(arguments.commit, cases)
    counts = Counter[str]()
    for (model, target), old, new in zip(cases, before, after, strict=True):
        for operators, aspect, *values in differences(old, new):
            counts[aspect] += 1
            print(f"{model.stem} on {target}, {operators}: {aspect}: {values[0]} -> {values[1]}")
            if aspect == "code" and counts[aspect] <= arguments.show:
                print(code_difference(*values))
    kernels = [each.get("code") for dispatches in after for each in dispatches]
    print(
        f"{len(paths)} models, {len(cases)} compilations ({kernels.count(None)} refused), "
        f"{len(set(kernels) - {None})} kernels. Differences: {dict(counts) or 'none'}."
    )
    return bool(counts)


if __name__ == "__main__":
    sys.exit(main())
