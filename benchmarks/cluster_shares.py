"""How much of a job's processor time stays on the machine that gives the command.

    python benchmarks/cluster_shares.py HOST:PORT INPUT [MODEL]

The workers must be on this machine, so that their time can be read. Models are loaded by a first, untimed run.
"""

import sys
import tempfile
import time
from collections import Counter
from functools import partial

import psutil

import mien
from mien.cluster.workers import connect


def ray_seconds():
    seconds = Counter()
    for process in psutil.process_iter(["name", "cpu_times"]):
        name, used = process.info["name"], sum(process.info["cpu_times"][:2])
        if name.startswith(("ray::IDLE", "ray::run")):
            seconds["workers"] += used
        elif name in ("raylet", "gcs_server"):
            seconds["Ray"] += used
    return seconds


def own_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


address, source, model = [*sys.argv[1:], "smile"][:3]
with tempfile.TemporaryDirectory() as folder, connect(address):
    edit = partial(mien.edit, source, model, folder, overwrite=True)
    edit(cluster=address)
    before = ray_seconds()
    driver = own_seconds(partial(edit, cluster=address))
    others, alone = ray_seconds() - before, own_seconds(edit)
print(f"one machine {alone:.1f} s; driver {driver:.2f} s, workers {others['workers']:.1f} s, Ray {others['Ray']:.2f} s")
print(f"serial share {driver / (driver + others['workers']):.1%}")
