"""Tables of text as LaTeX and as Markdown. The first column is left-aligned."""

import re

from fastrobust._utils.tables import CellGrid, escape_controls

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's end, these would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    }
)  # fmt: skip


def format_latex(header: CellGrid, *sections: CellGrid) -> str:
    """A tabular environment for the booktabs package, with a rule between sections."""

    def format_section(rows: CellGrid) -> str:
        cells = ([escape_controls(cell).translate(_LATEX_ESCAPES) for cell in row] for row in rows)
        return "".join(" & ".join(row) + " \\\\\n" for row in cells)

    body = "\\midrule\n".join(map(format_section, [header, *sections]))
    alignment = "l" + "r" * (len(header[0]) - 1)
    return f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def _escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", escape_controls(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def format_markdown(rows: CellGrid) -> str:
    """A pipe table, whose header is the first row."""
    header, *body = (list(map(_escape_markdown, row)) for row in rows)
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])
