import subprocess
import sys

SCRIPT = """
import resource, psutil
from vcl.worker.heap import reusing_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(2**26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

process = psutil.Process()
with reusing_freed_memory():
    first, second, held = faults(), faults(), process.memory_info().rss
print(first, second, held - process.memory_info().rss)
"""


def test_freed_memory_is_reused_in_a_step_and_given_back_after_it():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    first, second, given_back = map(int, printed.split())
    assert second < first / 10
    assert given_back > 2**25
