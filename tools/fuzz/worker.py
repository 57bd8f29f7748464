"""One libFuzzer process: `python -m tools.fuzz.worker TARGET FOLDER SECONDS`."""

import random
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import atheris

from tools.fuzz.mutation import mutate_model

CPU_SECONDS_PER_INPUT = 10
WALL_SECONDS_PER_INPUT = 60  # For hangs in machine code, which no Python signal handler interrupts.
ADDRESS_SPACE_BYTES = 6 << 30
LONGEST_INPUT = 1 << 16
STRUCTURED_SHARES = {"compile": 0.95, "file": 0.3}
INSTRUMENTED = {
    "attributes": ["tflite_shim", "iree_core"],
    "bundle": ["tflite_shim", "iree_core.protobuf"],
    "checkpoint": ["iree_core"],
    "compile": ["tflite_shim", "iree_core"],
    "file": ["tflite_shim"],
    "flexbuffer": ["tflite_shim"],
    "module": ["iree_core"],
    "template": ["tflite_shim", "jinja2"],
}
# These run often and branch little on the model, so tracing them only slows the search.
UNTRACED = ["iree_core.compiler.codegen", "iree_core.compiler.emit", "iree_core.vmla", "iree_core.hal"]


class Hang(BaseException):
    pass


def raise_hang(*_: object) -> None:
    raise Hang(f"no result after {CPU_SECONDS_PER_INPUT} s")


def recording(name: str, target: Callable[[bytes], None], findings: Path) -> Callable[[bytes], None]:
    """`target`, but what it raises is filed under the place that raised it."""

    def run(data: bytes) -> None:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_INPUT)
        try:
            target(data)
        except (Exception, Hang) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "iree_core" in frame.filename or "tflite_shim" in frame.filename]
            place = (ours or frames)[-1]
            stem = f"{name}-{type(error).__name__}-{Path(place.filename).stem}-{place.name.strip('<>')}"
            if not (findings / stem).exists():
                (findings / stem).write_bytes(data)
                (findings / f"{stem}.txt").write_text(traceback.format_exc())
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    return run


def mutator(structured_share: float) -> Callable[[bytes, int, int], bytes]:
    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        rng = random.Random(seed)
        mutated = mutate_model(data, rng) if rng.random() < structured_share else None
        return mutated if mutated and len(mutated) <= longest else atheris.Mutate(data, longest)

    return mutate


def main(name: str, folder: Path, seconds: int) -> None:
    untraced = [] if name == "checkpoint" else UNTRACED + (["iree_core.vm"] if name == "compile" else [])
    with atheris.instrument_imports(include=INSTRUMENTED[name], exclude=untraced):
        from tools.fuzz import targets

        targets.load_lazy_modules(name)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    signal.signal(signal.SIGPROF, raise_hang)
    corpus = folder / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    options = {
        "max_total_time": seconds,
        "max_len": LONGEST_INPUT,
        "timeout": WALL_SECONDS_PER_INPUT,
        "rss_limit_mb": 3072,
        "artifact_prefix": folder / "findings" / f"{name}-",
        "report_slow_units": WALL_SECONDS_PER_INPUT,
        "print_final_stats": 1,
        "verbosity": 0,
    }
    seeds = folder / "seeds" / ("model" if name in STRUCTURED_SHARES else name)
    # Replaying every model would use up a short run, so each run starts from a sample.
    known = [*seeds.iterdir(), *corpus.iterdir()]
    sample = random.sample(known, min(len(known), 2 * seconds))
    (listing := folder / f"{name}.seeds").write_text(",".join(map(str, sample)))
    (fresh := folder / "corpus" / f"{name}.new").mkdir(exist_ok=True)
    for path in fresh.iterdir():
        path.rename(corpus / path.name)
    arguments = [sys.argv[0], *(f"-{key}={value}" for key, value in options.items()), f"-seed_inputs=@{listing}"]
    run = recording(name, targets.TARGETS[name], folder / "findings")
    atheris.Setup([*arguments, str(fresh)], run, custom_mutator=mutator(STRUCTURED_SHARES.get(name, 0)))
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
