"""A student's feedback page: the questions, their work, marks, hints and comments, and no test."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import jinja2
import nh3
from markupsafe import Markup
from nbformat import NotebookNode
from nbgrader.utils import is_solution

from d2l_ext.classroom.assignment import grade_id, place_of
from d2l_ext.classroom.course import TEMPLATES
from d2l_ext.classroom.grading.assessment import Result, max_score, number, points
from d2l_ext.classroom.grading.marks import Sheet
from d2l_ext.classroom.restoring import DELETED, ELSEWHERE
from d2l_ext.lessons.disarming import LONGEST_RENDERED, disarmed
from d2l_ext.lessons.formulas import MATHML_ATTRIBUTES, MATHML_TAGS, mathml, maths_style
from d2l_ext.lessons.pages import prose_parser

_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[\w+/=]+|attachment:[^)\n]+")
_TAGS = {*nh3.ALLOWED_TAGS, *MATHML_TAGS.split()} - {"wbr"}
_ATTRIBUTES = {"alt", "src", "href", "start", "colspan", "rowspan", *MATHML_ATTRIBUTES.split()}
_SECOND_BREAK = r"(</?(?:br|[uod]l|li|d[td]|t[rdh]|table|thead|tbody|p|center|summary)>)<br />"
_TABLE = re.compile(r"(?m)((?>^.*\S  +\S.*\n?){2,})")  # lines whose columns are set by spaces


@lru_cache(maxsize=256)  # the questions are the same for everyone
def _rendered(markdown: str, keep_lines: bool) -> str:
    parser = prose_parser(mathml, site="", keep_lines=keep_lines)
    try:
        html = re.sub(_SECOND_BREAK, r"\1", parser.render(markdown))
    except Exception:  # one odd answer must not cost the class its pages
        return Markup("<pre>%s</pre>") % markdown
    return nh3.clean(html, _TAGS, attributes={"*": _ATTRIBUTES})


def _prose(markdown: str, attachments: Any = None, *, keep_lines: bool = False) -> Markup:
    """Pictures are taken out while the text is rendered: they are most of its length."""
    pictures: list[str] = []

    def set_aside(match: re.Match) -> str:
        bundle = (attachments or {}).get(unquote(match[0].removeprefix("attachment:")), {})
        attached = (f"data:{kind};base64,{data}" for kind, data in bundle.items())
        pictures.append(next(attached, match[0]))
        return f"picture-{len(pictures) - 1}"

    def put_back(match: re.Match) -> str:  # once each, and nothing from elsewhere
        return f'{match[1]}src="{Markup.escape(waiting.pop(match[2], ""))}"'

    markdown = _PICTURE.sub(set_aside, markdown)
    if len(markdown) > LONGEST_RENDERED:
        return Markup("<pre>%s</pre>") % markdown
    waiting = {f"picture-{i}": picture for i, picture in enumerate(pictures)}
    return Markup(re.sub(r'(<img [^>]*?)src="([^"]*)"', put_back, _rendered(markdown, keep_lines)))


_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters |= {"number": number, "around_tables": _TABLE.split, "maths_style": maths_style}


def page(
    assignment: str, student: str, result: Result, notebook: NotebookNode | None, sheet: Sheet
) -> str:
    return _PAGES.get_template("feedback.html").render(
        assignment=assignment,
        student=student,
        result=result,
        max_score=max_score(notebook) if notebook else None,
        parts=list(parts(notebook, sheet)) if notebook else [],
    )


def parts(notebook: NotebookNode, sheet: Sheet) -> Iterator[dict[str, Any]]:
    heading = ""
    for cell in notebook.cells:
        given = "d2l_ext" in cell.metadata and not is_solution(cell)
        is_code = cell.cell_type == "code"
        # A notebook that 0.1.0 graded has no places, and its given text may hold a mark scheme.
        source = "" if given and (is_code or place_of(cell) is None) else cell.source
        source = "" if source.endswith((DELETED, ELSEWHERE)) else source  # those are for the marker
        heading = [heading, *re.findall(r"(?m)^#{1,6} +(.+)$", source * given)][-1]
        name, outputs = grade_id(cell), cell.get("outputs", [])
        yield {
            "heading": heading,
            "name": name,
            "given": given,
            "code": source * is_code,
            "prose": "" if is_code else _prose(source, cell.get("attachments")),
            "text": "".join(output.get("text", "") for output in outputs),
            "pictures": [o.data["image/png"] for o in outputs if "image/png" in o.get("data", ())],
            "errors": [_hint(output) for output in outputs if output.output_type == "error"],
            "mark": sheet.marks.get(name),
            "points": points(cell),
            "comment": _prose(disarmed(sheet.comments.get(name) or ""), keep_lines=True),
        }


def _hint(error: NotebookNode) -> str:
    return error.evalue if error.ename == "CheckFailed" else f"{error.ename}: {error.evalue}"
