"""Peak memory and time of `climop rollout` for one year and for ten.

Arguments go to the command, such as: --model model --init era5.zarr
"""

import os
import subprocess
import sys
import tempfile
import time

for days in (365, 3650):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "climop", "rollout", *sys.argv[1:]]
        command += ["--days", str(days), "--out", f"{folder}/run.zarr"]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, code = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        print(f"{days} days: {usage.ru_maxrss / 1024:.0f} MB, {seconds:.0f} s, exit code {code}")
