"""Inputs that depend on a seed alone, for CI. libFuzzer's depend on coverage and timing too."""

import random

from fuzz import seeds


def mutants(target, seed, count):
    chance, inputs, words = random.Random(seed), seeds.inputs(target), seeds.words(target)
    for _ in range(count):
        data = chance.choice(inputs)
        for _ in range(chance.randint(1, 3)):
            other = chance.choice(inputs)
            at, source = chance.randint(0, len(data)), chance.randint(0, len(other))
            piece = other[source : source + chance.randint(1, 40)]
            added = chance.choice([b"", chance.randbytes(1), piece, *chance.choices(words, k=3)])
            data = data[:at] + added + data[at + chance.choice([0, 0, 1, 2, 8]) :]
        yield data
