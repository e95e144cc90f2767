"""Sphinx's configuration.

Pages link to each other as files (``gpus.rst#racks``), so that the links also work on a git
host. The two handlers here turn those into Sphinx's links, and warn of any that leads nowhere.
"""

import urllib.parse

from docutils import nodes
from sphinx import addnodes
from sphinx.util import logging

LOG = logging.getLogger(__name__)

project = "accel-sched"
extensions = ["oslo_config.sphinxext"]
highlight_language = "none"
html_show_copyright = False
# It would turn the -- of a flag into a dash.
smartquotes = False


def _links_to_files(doctree):
    for link in list(doctree.findall(nodes.reference)):
        url = urllib.parse.urlsplit(link.get("refuri", ""))
        if url.path and not url.scheme:
            yield link, url


def _offer_other_files(app, doctree):
    for link, url in _links_to_files(doctree):
        if url.path.startswith("../") or not url.path.endswith(".rst"):
            text = nodes.literal(text=link.astext(), classes=["download"])
            link.replace_self(addnodes.download_reference("", "", text, reftarget=url.path))


def _link_pages(app, doctree, docname):
    for link, url in _links_to_files(doctree):
        page = url.path.removesuffix(".rst")
        if page == url.path:
            continue
        if page not in app.env.found_docs:
            LOG.warning("there is no page %s", url.path, location=link)
        elif url.fragment and url.fragment not in app.env.get_doctree(page).ids:
            LOG.warning("%s has no section %s", url.path, url.fragment, location=link)
        path = app.builder.get_relative_uri(docname, page)
        link["refuri"] = url._replace(path=path).geturl()


def setup(app):
    # Before Sphinx collects the files to copy.
    app.connect("doctree-read", _offer_other_files, priority=400)
    app.connect("doctree-resolved", _link_pages)
