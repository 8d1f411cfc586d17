"""Copy the kernels' statuses into capi.pxd, and translate capi.pxd into fastrobust.h.

Usage: python tools/write_capi.py [output_directory]
"""

import re
import sys
import textwrap
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "fastrobust"
DECLARATION = re.compile(
    r"^cdef enum:\n(?P<members>(?:    .*\n)+)"
    r"|^cdef (?P<result>.+) (?P<name>\w+)\((?P<parameters>[^)]*)\) noexcept nogil\n"
    r"|^#(?P<comment>.*\n)",
    re.M,
)


def replace_group(pattern: str, replacement: str, text: str) -> str:
    start, end = re.search(pattern, text).span(1)
    return text[:start] + replacement + text[end:]


def update_statuses(pxd: str) -> str:
    model = (PACKAGE / "_kernels" / "design" / "model.pxd").read_text("utf-8")
    members = re.search(r'cpdef enum Status:\n    """(?s:.*?)"""\n((?:    .*\n)+)', model)[1]
    return replace_group(r"# Statuses.*\ncdef enum:\n((?:    .*\n)+)", members, pxd)


def format_list(prefix: str, items: list[str], suffix: str, indent: str = "") -> str:
    """On one line if it fits, and otherwise wrapped between the items."""
    line = f"{indent}{prefix}{', '.join(items)}{suffix}"
    if len(line) <= 100:
        return line + "\n"
    words = ", ".join(item.replace(" ", "~") for item in items)
    body = textwrap.indent(textwrap.fill(words, 94 - len(indent)), indent + "    ")
    return f"{indent}{prefix}\n{body.replace('~', ' ')}{suffix}\n"


def translate_function(match: re.Match[str], index: int) -> str:
    parameters = [text.strip() for text in match["parameters"].split(",") if text.strip()]
    types = [text.rpartition(" ")[0] for text in parameters]
    arguments = [text.rpartition(" ")[2] for text in parameters]
    result = match["result"]
    return (
        format_list(
            f"static inline {result} fastrobust_{match['name']}(", parameters or ["void"], ") {"
        )
        + format_list(f"typedef {result} (*Function)(", types or ["void"], ");", "    ")
        + format_list(f"return ((Function)fastrobust_functions[{index}])(", arguments, ");", "    ")
        + "}\n\n"
    )


def translate_declarations(pxd: str) -> str:
    names, parts = [], []
    for match in DECLARATION.finditer(pxd, pxd.index(" cimport ")):
        if match["comment"]:
            parts.append(f"//{match['comment']}")
        elif match["members"]:
            members = re.sub(r"(\w+ = \d+)", r"FASTROBUST_\1,", match["members"])
            parts.append(f"enum {{\n{members.replace('#', '//')}}};\n\n")
        else:
            parts.append(translate_function(match, len(names)))
            names.append(f'"{match["name"]}"')
    macro = format_list("#define FASTROBUST_FUNCTION_NAMES {", names, "}")
    table = f"FASTROBUST_SHARED fastrobust_function fastrobust_functions[{len(names)}] = {{0}};"
    return f"\n{macro.rstrip().replace('\n', ' \\\n')}\n{table}\n\n{''.join(parts)}"


def main(output_directory: Path) -> None:
    pxd = update_statuses((PACKAGE / "capi.pxd").read_text("utf-8"))
    header = replace_group(
        r"/\* BEGIN .*\n((?s:.*))/\* END ",
        translate_declarations(pxd),
        (PACKAGE / "fastrobust.h").read_text("utf-8"),
    )
    (output_directory / "capi.pxd").write_text(pxd, "utf-8", newline="\n")
    (output_directory / "fastrobust.h").write_text(header, "utf-8", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else PACKAGE)
