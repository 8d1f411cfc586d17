"""The asv suite. asv imports every module here, so the comparison scripts stay outside."""

import sys
from pathlib import Path

# asv imports this directory as a top-level package, which cannot reach `benchmarks.jobs`.
sys.path.append(str(Path(__file__).parents[2]))
