"""Prints the best last line among the sweep's outputs."""

from pathlib import Path

results = [path.read_text().splitlines()[-1] for path in sorted(Path().glob("train.*.out"))]
print(f"Best of {len(results)}:", max(results, key=lambda line: float(line.split()[-1])))
