import json
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent


@cache
def answers(topic):
    return json.loads((HERE / f"{topic}.json").read_text())
