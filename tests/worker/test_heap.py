import os
import subprocess
import sys

from vcl.environment import step_environment

SCRIPT = """
import resource, psutil
from concurrent.futures import ThreadPoolExecutor
from vcl.worker.heap import reusing_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(2**26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

process = psutil.Process()
with ThreadPoolExecutor(1) as thread, reusing_freed_memory():
    first, second = (thread.submit(faults).result() for _ in range(2))
    held = process.memory_info().rss
print(first, second, held - process.memory_info().rss)
"""


def test_freed_memory_is_reused_in_a_step_and_given_back_after_it():
    variables = os.environ | step_environment()
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, env=variables)
    first, second, given_back = map(int, printed.split())
    assert second < first / 10
    assert given_back > 2**25
