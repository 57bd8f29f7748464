"""Batch inference on a Dask cluster. It needs `pip install "tflite-shim[dask]"`.

    python examples/dask_batch_inference.py model.tflite inputs.npy outputs.npy

The interpreter is pickled and sent to each worker once, so workers need no copy of the model file.
"""

import argparse

import numpy as np
from dask.distributed import Client, LocalCluster

from tflite_shim import Interpreter


def predict(interpreter: Interpreter, batch: np.ndarray) -> np.ndarray:
    source, result = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    interpreter.resize_tensor_input(source, batch.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(source, batch)
    interpreter.invoke()
    return interpreter.get_tensor(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    inputs = np.load(arguments.inputs)
    batches = [inputs[start : start + arguments.batch] for start in range(0, len(inputs), arguments.batch)]
    # One thread for each worker: its tasks share one interpreter, and must not interleave their calls.
    cluster = LocalCluster(n_workers=arguments.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        interpreter = client.scatter(Interpreter(arguments.model), broadcast=True)
        results = client.gather([client.submit(predict, interpreter, batch) for batch in client.scatter(batches)])
    np.save(arguments.outputs, np.concatenate(results))


if __name__ == "__main__":
    main()
