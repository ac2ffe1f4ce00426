#!/usr/bin/env python3
"""Trains a tiny neural network to tell the inside of a circle from the outside."""

import argparse
import math
import random

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rate", type=float, default=0.1)
parser.add_argument("--hidden", type=int, default=4)
options = parser.parse_args()
chance = random.Random(1)


def sample():
    x, y = chance.uniform(-1, 1), chance.uniform(-1, 1)
    return (x, y, 1.0), float(x * x + y * y < 0.6)


tests = [sample() for _ in range(2000)]
inner = [[chance.gauss(0, 1) for _ in range(3)] for _ in range(options.hidden)]
outer = [0.0] * (options.hidden + 1)


def forward(point):
    hidden = [math.tanh(math.fsum(w * v for w, v in zip(row, point, strict=True))) for row in inner] + [1.0]
    return hidden, (1 + math.tanh(math.fsum(w * h for w, h in zip(outer, hidden, strict=True)) / 2)) / 2


for epoch in range(1, 4):
    for point, label in (sample() for _ in range(5000)):
        hidden, guess = forward(point)
        step = options.rate * (label - guess)
        for row, weight, activity in zip(inner, outer, hidden, strict=False):
            row[:] = (w + step * weight * (1 - activity**2) * v for w, v in zip(row, point, strict=True))
        outer = [w + step * h for w, h in zip(outer, hidden, strict=True)]
    accuracy = sum(round(forward(point)[1]) == label for point, label in tests) / len(tests)
    print(f"rate {options.rate}, {options.hidden} hidden, epoch {epoch}: accuracy {accuracy:.3f}", flush=True)
