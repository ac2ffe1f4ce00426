#!/usr/bin/env python3
"""A random walk that writes a row a step, and saves its state every 20 steps."""

import argparse
import pickle
import random
import time
from pathlib import Path

import jobyard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--pause", type=float, default=0.1, help="seconds a step, standing in for real work")
options = parser.parse_args()

state = Path("walk.state")
done, position, chance = pickle.loads(state.read_bytes()) if state.exists() else (0, 0.0, random.Random(1))

# It only appends. The rows that an evicted run wrote after its last checkpoint are gone when it resumes.
with open("walk.csv", "a", buffering=1) as rows:
    for step in range(done + 1, options.steps + 1):
        time.sleep(options.pause)
        position += chance.gauss(0, 1)
        rows.write(f"{step},{position:.6f}\n")
        print(f"step {step}: {position:.3f}", flush=True)
        if step % 20 == 0:
            state.write_bytes(pickle.dumps((step, position, chance)))
            jobyard.checkpoint()
state.unlink(missing_ok=True)
