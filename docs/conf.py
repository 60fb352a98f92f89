"""Sphinx settings. The site builds offline, and shows the tutorials' committed outputs."""

from importlib.metadata import version as installed_version
from pathlib import Path

project = "scbridge"
author = "The scbridge developers"
copyright = author
release = installed_version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_results", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["notebooks.css"]
html_title = f"{project} {release}"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True

default_role = "literal"
autodoc_member_order = "groupwise"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_custom_sections = ["Returns"]  # they are prose, with the type in the signature


def copy_tutorials(app, config):
    """Bring the notebooks inside the source folder, where links to pages are one step shorter."""
    source = Path(app.srcdir)
    (source / "tutorials").mkdir(exist_ok=True)
    for copy in source.glob("tutorials/*.ipynb"):
        copy.unlink()
    for notebook in source.parent.glob("tutorials/*.ipynb"):
        text = notebook.read_text(encoding="utf-8").replace("](../docs/", "](../")
        (source / "tutorials" / notebook.name).write_text(text, encoding="utf-8")


def skip_foreign_members(app, what, name, member, skip, options):
    """Leave out what the models inherit from scvi-tools and do not define themselves."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return True if module.startswith("scvi.") and name != "history" else None


def setup(app):
    """Register the two hooks."""
    app.connect("config-inited", copy_tutorials)
    app.connect("autodoc-skip-member", skip_foreign_members)
