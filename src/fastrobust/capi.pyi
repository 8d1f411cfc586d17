from fastrobust._utils.types import Floats
from fastrobust.regression.methods.base import Method

def pack(method: str | Method) -> Floats: ...
