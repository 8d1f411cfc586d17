"""Sphinx configuration. Build with `sphinx-build -W docs build/manual`."""

import importlib
import inspect
import pkgutil
import re
import warnings

import fastrobust as fr

project = "fastrobust"
release = fr.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
smartquotes = False  # docstrings quote the values of options, which readers copy

html_theme = "pydata_sphinx_theme"
html_title = f"fastrobust {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
html_sidebars = {"index": [], "tutorial": [], "changelog": []}
html_theme_options = {"secondary_sidebar_items": ["page-toc"]}

autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": "",
    "within_subsection_order": "NumberOfCodeLinesSortKey",
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
    "abort_on_example_error": True,
}
warnings.simplefilter("error", fr.RobustWarning)

# The first match names an object's section in the reference.
SECTIONS = {
    "Regression methods": fr.Method,
    "Losses": fr.Loss,
    "Warnings": Warning,
    "Classes": object,
}


def group_public_names(module_name):
    """The functions and classes of a module's `__all__`, by section."""
    module = importlib.import_module(module_name)
    groups = {title: [] for title in ["Functions", *SECTIONS]}
    for name in sorted(getattr(module, "__all__", []), key=str.lower):
        item = getattr(module, name)
        if inspect.isclass(item):
            title = next(title for title, base in SECTIONS.items() if issubclass(item, base))
            groups[title].append(name)
        elif callable(item):
            groups["Functions"].append(name)
    return {title: names for title, names in groups.items() if names}


packages = [
    module.name for module in pkgutil.iter_modules(fr.__path__, "fastrobust.") if module.ispkg
]
sections = {name: group_public_names(name) for name in ["fastrobust", *packages]}
autosummary_context = {"sections": sections}
# `fit` and `Fit` need distinct files on a case-insensitive file system.
autosummary_filename_map = {
    f"{module}.{name}": f"{module}.{name}-class"
    for module, groups in sections.items()
    for name in groups.get("Classes", [])
    if name.lower() in groups.get("Functions", [])
}
# Each public name as a docstring may write it, with the name of its entry in the reference.
link_targets = {
    f"{prefix}{name}": f"{module}.{name}"
    for module, groups in reversed(sections.items())
    for names in groups.values()
    for name in names
    for prefix in ["", f"{module}.", module.replace("fastrobust", "fr") + "."]
    if prefix or re.search(r"[A-Z_]", name)  # a plain word, such as `fit`, may be a parameter
}


def link_public_names(app, kind, name, item, options, lines):
    """Link `Name` and `Name.member` to the reference."""

    def replace(match):
        owner, _, member = match[1].rpartition(".")
        target = link_targets.get(match[1])
        if target is None and owner in link_targets:
            target = f"{link_targets[owner]}.{member}"
        return f":py:obj:`{match[1]} <{target}>`" if target else match[0]

    for index, line in enumerate(lines):
        if line.startswith(" ") and line.strip() in link_targets:  # the type under Returns
            line = line.replace(line.strip(), f"`{line.strip()}`")
        lines[index] = re.sub(r"(?<![:`])`([\w.]+)`", replace, line)


def link_examples_to_gallery(app, docname, source):
    source[0] = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](gallery/\1.rst)", source[0])


def escape_absolute_values(app, kind, name, item, options, lines):
    """Docstrings write |r| in prose, which reStructuredText would read as a substitution."""
    is_doctest = False
    for index, line in enumerate(lines):
        is_doctest = bool(line) and (is_doctest or line.lstrip().startswith(">>>"))
        if not is_doctest:
            lines[index] = re.sub(r"(`[^`]*`)|\|", lambda match: match[1] or r"\|", line)


def skip_foreign_member(app, kind, name, member, skip, options):
    """Leave out what a class inherits from `dict`, `tuple` or scikit-learn."""
    function = getattr(member, "fget", getattr(member, "func", member))
    return skip or not (getattr(function, "__module__", None) or "").startswith("fastrobust")


def hide_private_constructor(app, kind, name, item, options, signature, return_annotation):
    """Users receive results, and do not construct them."""
    return ("", None) if kind == "class" and re.search(r"[( ]_\w", signature or "") else None


def setup(app):
    app.connect("autodoc-process-signature", hide_private_constructor)
    app.connect("source-read", link_examples_to_gallery)
    app.connect("autodoc-process-docstring", escape_absolute_values, priority=400)
    app.connect("autodoc-process-docstring", link_public_names, priority=600)
    app.connect("autodoc-skip-member", skip_foreign_member)
