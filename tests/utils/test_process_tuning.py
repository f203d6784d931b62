import gc
import os
import platform
import subprocess
import sys

import pytest

from marrscope.utils.process_tuning import OPENMP_SPIN_COUNT, pause_garbage_collection, tune_process

PAGE_FAULT_SCRIPT = """
import resource, sys
from marrscope.utils.process_tuning import tune_process
if sys.argv[1] == "tuned":
    tune_process()
for _ in range(2):
    start_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"x" * 2**26)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start_count)
"""


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, str(OPENMP_SPIN_COUNT)), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, None)],
)
def test_spin_count_yields_to_the_users_settings(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", dict(environment))
    tune_process()
    assert os.environ.get("GOMP_SPINCOUNT") == expected


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator settings are glibc's")
def test_freed_memory_is_reused_without_page_faults():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    default_count, tuned_count = (
        int(subprocess.check_output([sys.executable, "-c", PAGE_FAULT_SCRIPT, mode], env=environment))
        for mode in ("default", "tuned")
    )
    assert tuned_count < default_count / 2


def test_garbage_collection_resumes_after_an_error():
    with pytest.raises(ImportError), pause_garbage_collection():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()
