"""Notebook cells as HTML that asks for nothing from a network."""

from collections.abc import Callable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import nbformat
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath, MathInlineParser
from pygments.formatters import HtmlFormatter

from d2l_ext.lessons.formulas import mathml, maths_style

Typesetter = Callable[[str, bool], str]  # TeX, and whether it stands on its own line -> HTML

CODE_STYLE = HtmlFormatter(style="xcode").get_style_defs(".highlight")


class _Prose(IPythonRenderer):
    def __init__(self, typeset: Typesetter, site: str | None) -> None:
        super().__init__(escape=False, exclude_anchor_links=True)
        self.typeset, self.site = typeset, site

    def inline_math(self, body: str) -> str:
        return self.typeset(body, False)

    def block_math(self, body: str) -> str:
        return self.typeset(body, True)

    def latex_environment(self, name: str, body: str) -> str:
        return self.typeset(rf"\begin{{{name}}}{body}\end{{{name}}}", True)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if "://" in url or url.startswith("#"):
            return super().link(text, url, title)
        if self.site is None:
            return text  # the other lessons are not beside this page
        return super().link(text, self.site + url.replace(".ipynb", ".html"), title)


def prose_parser(
    typeset: Typesetter, site: str | None, keep_lines: bool = False
) -> MarkdownWithMath:
    inline = MathInlineParser(hard_wrap=keep_lines)
    rules = inline.specification  # nbconvert's rule misses Bmatrix and Vmatrix
    rules["latex_environment"] = rules["latex_environment"].replace("[a-z]", "[A-Za-z]")
    return MarkdownWithMath(_Prose(typeset, site), inline=inline)


def cell_renderer(
    typeset: Typesetter, site: str | None = None
) -> Callable[[Sequence[nbformat.NotebookNode]], str]:
    """A function from cells to HTML. `site` is the way from that HTML to the other lessons."""
    markdown = prose_parser(typeset, site)
    exporter = HTMLExporter(
        template_name="basic",
        filters={"markdown2html": markdown.render},
        exclude_input_prompt=True,
        exclude_output_prompt=True,
    )
    return lambda cells: exporter.from_notebook_node(nbformat.v4.new_notebook(cells=cells))[0]


def standalone_page(notebook: nbformat.NotebookNode, title: str) -> str:
    template = Template((files(__package__) / "page.html").read_text(encoding="utf-8"))
    body = cell_renderer(mathml)(notebook.cells)
    style = CODE_STYLE + maths_style(body)
    return template.substitute(title=escape(title), style=style, body=body)
