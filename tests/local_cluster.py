"""A real Ray cluster on loopback that contacts nothing else."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or the head would report that reporting is off
}


@contextmanager
def local_cluster():
    """The address and the home of two one-core nodes. Whoever joins them needs TOKEN."""
    with tempfile.TemporaryDirectory(prefix="r", ignore_cleanup_errors=True) as home:  # sockets need a short path
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # without one, the head asks which cloud it is in
        environment = os.environ | TOKEN | QUIET | {"HOME": home, "MIEN_HOME": f"{home}/mien", "TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, __file__], env=environment, cwd=home, **pipes) as host:
            address = host.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), address
            yield address, Path(home)


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()  # which stops its nodes when this program ends
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
    print(cluster.address, flush=True)
    sys.stdin.read()
