"""Runs a model on a folder of pictures or sounds with Dask. It needs `pip install "tflite-shim[dask]"`.

    python examples/dask_batch_inference.py model.tflite photos found.jsonl

It writes what `tflite-shim run --json` prints. The predictor is pickled and sent to each worker once, so workers need
no copy of the model or its labels; they only read the samples.
"""

import argparse
import json
from collections.abc import Sequence

from dask.distributed import Client, LocalCluster

from tflite_shim import Predictor


def describe(predictor: Predictor, files: Sequence[str]) -> str:
    return "".join(json.dumps(found.as_json()) + "\n" for found in predictor.each(files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "folder", "results"):
        parser.add_argument(name)
    parser.add_argument("--labels")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    predictor = Predictor(arguments.model, labels=arguments.labels)
    files = predictor.samples(arguments.folder).files
    batches = [files[start : start + arguments.batch] for start in range(0, len(files), arguments.batch)]
    cluster = LocalCluster(n_workers=arguments.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, open(arguments.results, "w", encoding="utf-8") as results:
        shared = client.scatter(predictor, broadcast=True)
        for task in [client.submit(describe, shared, batch) for batch in batches]:
            results.write(task.result())
            task.release()


if __name__ == "__main__":
    main()
