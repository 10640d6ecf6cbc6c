import subprocess
import sys

SCRIPT = """
import signal, joblib
from prognostics.models.workers import in_parallel
signal.signal(signal.SIGINT, signal.default_int_handler)
tasks = [joblib.delayed(signal.pthread_sigmask)(signal.SIG_BLOCK, [])] * 2
assert list(in_parallel(tasks, 2)) == [{signal.SIGINT}] * 2
assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
"""


def test_ctrl_c_is_left_to_the_process_that_started_the_workers():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=300)
