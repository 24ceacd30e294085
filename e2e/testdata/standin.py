"""Takes the place of cuda.py where the devices are stand-ins: it computes nothing, but holds them open through nvproxy."""

import glob
import os
import subprocess
import sys
import time

# A stand-in's node has the numbers of /dev/random, which do not lead to nvproxy.
for minor in ["255"] + [path.removeprefix("/dev/nvidia") for path in glob.glob("/dev/nvidia[0-9]")]:
    node = "/dev/proxied" + minor
    if not os.path.exists(node):
        subprocess.run(["sudo"][: os.geteuid()] + ["mknod", "-m", "666", node, "c", "195", minor], check=True)
    os.open(node, os.O_RDWR)
os.stat(os.environ["LD_LIBRARY_PATH"] + "/libcuda.so.1")
print(sum(i * i for i in range(1024)))

rounds = 0
while len(sys.argv) > 1:
    rounds += 1
    with open(sys.argv[1] + ".new", "w") as file:
        file.write(str(rounds))
    os.rename(sys.argv[1] + ".new", sys.argv[1])
    time.sleep(0.01)
