"""Runs an export in the installed ONNX Runtime, and one of ML opset 3 also in that of $OLD_ONNXRUNTIME_PYTHON.

ONNX Runtime 1.17 needs an older NumPy than quickwood does, so it has an environment of its own, and runs this file.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime


def _run(serialized, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more would sum the trees in another order
    return onnxruntime.InferenceSession(serialized, options).run(None, feeds)


def _as_lists(results):
    return [own.tolist() if isinstance(own, np.ndarray) else own for own in results]


def run_onnx(exported, feeds):
    import onnx

    onnx.checker.check_model(exported, full_check=True)
    results = _run(serialized := exported.SerializeToString(), feeds)
    is_old_enough = all(own.version <= 3 for own in exported.opset_import if own.domain == "ai.onnx.ml")
    if is_old_enough and (python := os.environ.get("OLD_ONNXRUNTIME_PYTHON")):
        request = pickle.dumps((serialized, {name: (own.tolist(), own.dtype.str) for name, own in feeds.items()}))
        answer = subprocess.run([python, "-I", __file__], input=request, stdout=subprocess.PIPE, check=True).stdout
        assert repr(pickle.loads(answer)) == repr(_as_lists(results))  # so that NaN equals itself
    return results


if __name__ == "__main__":
    model, lists = pickle.load(sys.stdin.buffer)
    pickle.dump(_as_lists(_run(model, {name: np.array(*own) for name, own in lists.items()})), sys.stdout.buffer)
