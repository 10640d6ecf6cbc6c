"""Each script is a process of its own, since the test runner's threads would forbid a fork."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

SHARED_AT_ONCE = "from daq.store import cores; cores._LEAST_PER_PROCESS_S = 1e-9\n"
SLOW_WORK = """
import os, time
from daq.store.cores import across_cores

def work(_):
    time.sleep(0.05)
    return os.getpid()

try:
    for worker in across_cores(work, range(100_000), 5000):
        print(worker, flush=True)
except KeyboardInterrupt:
    pass
"""


def test_shared_reading_lists_the_same_runs_and_faults(desk):
    desk.chain("aaaa", "bbbb", "cccc", "dddd")
    desk.record("eeee", 1, unit="E2")
    desk.store.runs("E1")[1].path.write_text("damaged")
    alone = desk("runs", "--json")
    for index in desk.root.glob(".cache/index/*"):
        index.unlink()
    script = SHARED_AT_ONCE + "from daq.cli import main; main()"
    command = [sys.executable, "-c", script, "runs", "--json", "--store", desk.root]
    shared = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)
    assert "bbbb" in shared.stderr


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill"])
def test_workers_end_quietly_with_their_program(ending):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SLOW_WORK], process_group=0, **pipes) as program:
        assert psutil.Process(int(program.stdout.readline())).ppid() == program.pid
        if ending == "kill":
            program.kill()
        else:
            os.killpg(program.pid, signal.SIGINT)
        # The pipes close only when every worker has gone.
        assert program.communicate(timeout=60)[1] == b""
