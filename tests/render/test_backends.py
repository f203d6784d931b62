import json
import os
import subprocess
import sys

import pytest
import torch
from helpers import REPOSITORY_ROOT

from marrscope.geometry import build_axis_rotation
from marrscope.render import draw_wires


class RotatingWireDataset(torch.utils.data.Dataset):
    points = torch.tensor([[-3.0, 1, 0], [2, 2, 2], [1, -3, 0]])

    def __len__(self):
        return 4

    def __getitem__(self, index):
        torch.set_num_threads(2)  # so that rendering uses the thread pool
        return draw_wires(self.points, build_axis_rotation("y", [10.0 * index, 5.0]), 32).contiguous()


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_worker_renders_after_parent_used_thread_pool():
    dataset = RotatingWireDataset()
    thread_count = torch.get_num_threads()
    expected = torch.stack([dataset[index] for index in range(len(dataset))])
    torch.set_num_threads(thread_count)
    loader = torch.utils.data.DataLoader(dataset, 2, num_workers=2, multiprocessing_context="fork", timeout=60)
    actual = torch.cat(list(loader))
    assert torch.equal(actual, expected)


def test_cuda_backend_matches_cpu_backend_in_simulator():
    process = subprocess.run(
        [sys.executable, REPOSITORY_ROOT / "tests" / "run_cuda_simulator.py"],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    verified_operations = json.loads(process.stdout)
    assert len(verified_operations) == 18  # 9 backend operations and 9 row kernels
