"""The import time."""


def timeraw_import() -> str:
    return "import fastrobust"
