"""Run R on each case, and store its answers. See README.md."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from oracles import HERE
from oracles.cases import TOPICS

DRIVER = """
source(commandArgs(TRUE)[1])
for (file in commandArgs(TRUE)[-1]) {
  table <- unname(as.matrix(read.table(file)))
  last <- ncol(table)
  value <- suppressWarnings(answer(table[, -last, drop = FALSE], table[, last]))
  jsonlite::write_json(value, file, digits = I(15), auto_unbox = TRUE, na = "null")
}
"""


def regenerate(topic):
    with tempfile.TemporaryDirectory() as working_directory:
        files = {name: Path(working_directory, name) for name in TOPICS[topic]()}
        for name, columns in TOPICS[topic]().items():
            np.savetxt(files[name], np.column_stack(columns))
        driver = Path(working_directory, "driver.R")
        driver.write_text(DRIVER)
        subprocess.run(["Rscript", driver, HERE / f"{topic}.R", *files.values()], check=True)
        lines = [f"{json.dumps(name)}: {file.read_text().strip()}" for name, file in files.items()]
    (HERE / f"{topic}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for topic in sys.argv[1:] or TOPICS:
        regenerate(topic)
