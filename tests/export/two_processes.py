"""`python -m tests.export.two_processes FOLDER` fails unless DDP gives one process's result."""

import copy
import os
import sys

import pytest
import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard

from d2l_ext import as_torch_optimizer
from tests.export.table import RULES, flat


def train(net, name, rows):
    optimizer = as_torch_optimizer(*RULES[name], net.parameters())
    for _ in range(5):
        optimizer.zero_grad()
        net(rows).square().mean().backward()
        optimizer.step()
    return flat(net.parameters())


def process(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
    torch.manual_seed(0)
    rows, net = torch.randn(8, 5), nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 3))
    for name in ("adadelta", "prodigy", "muon", "clipping"):
        shared = nn.parallel.DistributedDataParallel(
            copy.deepcopy(net), gradient_as_bucket_view=True
        )
        expected = train(copy.deepcopy(net), name, rows)
        assert train(shared, name, rows[rank::2]) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="sharded"):
        as_torch_optimizer(*RULES["adam"], fully_shard(net).parameters())
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.spawn(process, (sys.argv[1],), nprocs=2)
