"""The kernels at the vector width that this processor does not choose, against the naive ones."""

import os
import subprocess
import sys
from pathlib import Path

from numba.core.codegen import get_host_cpu_features

NAIVE_TESTS = [
    "sums/test_tiles.py::test_a_batch_of_any_width_gives_the_definition",
    "paper/test_vig_and_ovig.py::test_the_kernel_decides_as_algorithm_2_does",
    "paper/test_vig_and_ovig.py::test_rows_between_rare_mistakes_all_reach_the_predictor",
    "kernels/test_threads.py::test_the_paper_s_models_score_a_large_batch_by_eq_1[ovig-1]",
    "gaussian/test_density.py::test_it_is_a_mixture_of_student_t_with_gaps_integrated_out",
]
RUN = """
import sys, pytest
status = pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]])
ours = [vars(module) for name, module in sys.modules.items() if name.startswith("ovig.")]
print({names["WIDE_REGISTERS"] for names in ours if "WIDE_REGISTERS" in names})
sys.exit(status)
"""


def test_the_other_vector_width_agrees_with_the_naive_kernels(tmp_path):
    host = os.environ.get("NUMBA_CPU_FEATURES", get_host_cpu_features())
    wide = "+avx512f" not in host
    # ovig looks for the feature anywhere in the list, while for LLVM its last mention wins. So
    # the wide vectors are split into instructions that this processor has.
    features = f"+avx512f,-avx512f,{host}" if wide else host.replace("+avx512", "-avx512")
    settings = {"NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    # One thread also means no workers, which would compile kernels that these tests do not call.
    settings["OMP_NUM_THREADS"] = "1"
    run = subprocess.run(
        [sys.executable, "-c", RUN, *NAIVE_TESTS],
        cwd=Path(__file__).parents[1],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.splitlines()[-1] == str({wide})
