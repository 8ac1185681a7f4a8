"""Workers compile a model's usual kernels into the cache, and nothing depends on them."""

import json
import os
import pkgutil
import subprocess
import sys

import pytest

from ovig.kernels.first_run import USUAL_CALLS, describe_types, parse_types

RUN = """
import json, pathlib, sys, threading
import numba, numpy as np
from threadpoolctl import threadpool_limits
from ovig.kernels import first_run
from ovig.kernels.row_screening import add_number_hashes, finish_keys
from ovig.kernels.threads import ONE_BLAS_THREAD, thread_count

hashes, bits = np.zeros(1, int), np.array([[3 << 29]])
calls = [(finish_keys, (hashes.copy(), 1)), (add_number_hashes, (bits, np.array([2]), hashes))]
listed = [
    [first_run.kernel_name(kernel), first_run.describe_types(map(numba.typeof, arguments))]
    for kernel, arguments in calls
]
listed.insert(1, ["ovig.kernels.scores:a_kernel_that_is_gone", "(int64,)"])
first_run.USUAL_CALLS = pathlib.Path("calls.json")
first_run.USUAL_CALLS.write_text(json.dumps({"mine": listed}))
first_run.QUEUE.expect("mine")

thread_count()  # Loads the BLAS libraries that the limit is to reach.
with threadpool_limits(int(sys.argv[1])), ONE_BLAS_THREAD:
    finish_keys(*calls[0][1])
    if sys.argv[2] == "killed":
        first_run.QUEUE.stop()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
    add_number_hashes(*calls[1][1])
print(json.dumps([int(hashes[0]), sum(add_number_hashes.stats.cache_hits.values())]))
"""


@pytest.mark.parametrize(
    ("threads", "fate", "hits"), [(2, "left", {1}), (1, "left", {0}), (2, "killed", {0, 1})]
)
def test_a_worker_compiles_the_next_kernel_if_a_core_is_allowed(tmp_path, threads, fate, hits):
    done = subprocess.run(
        [sys.executable, "-c", RUN, str(threads), fate],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    result, from_cache = json.loads(done.stdout)
    assert result == 3 * 2
    assert from_cache in hits


def test_each_listed_call_names_a_kernel_that_takes_its_arguments():
    calls = [call for model in json.loads(USUAL_CALLS.read_text()).values() for call in model]
    assert len(calls) > 100
    for name, types in calls:
        wanted = pkgutil.resolve_name(name).py_func.__code__.co_argcount
        assert len(parse_types(types)) == wanted, "run benchmarks.usual_calls"
        assert describe_types(parse_types(types)) == types
