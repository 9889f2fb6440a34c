"""What students and instructors write is shown as Jupyter shows it, and stays harmless."""

import base64
import io
import json
import re
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup
from fontTools.ttLib import TTFont
from nbconvert.filters.markdown_mistune import markdown2html_mistune
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from d2l_ext.classroom import restoring
from d2l_ext.classroom.grading import feedback
from d2l_ext.classroom.grading.assessment import Result
from d2l_ext.classroom.grading.marks import Mark, Sheet
from d2l_ext.lessons import disarming
from d2l_ext.lessons.pages import standalone_page
from tests.classroom import samples

PICTURE = "data:image/png;base64,AAAA"
ROWS = "".join(f"  {label:<8}" + f"{0.12345:13}" * 4 + "\n" for label in ("expected", "actual"))
HINT = f"At step 1, s differs:\n{ROWS}" + "Perhaps epsilon is outside the root. " * 3


def parsed(html):
    return BeautifulSoup(html, "html.parser")


def page_of(answer="Words.", comment=""):
    test = samples.named(new_code_cell, "test", "", points=1)
    test.outputs = [new_output("error", ename="CheckFailed", evalue=HINT, traceback=[])]
    why = samples.named(new_markdown_cell, "why", answer, points=3, solution=True)
    sheet = Sheet({"why": Mark(2, False, True), "test": Mark(0, False, False)}, {"why": comment})
    return feedback.page("hw1", "ann", Result(2, ""), new_notebook(cells=[why, test]), sheet)


def shown(answer):
    return parsed(page_of(answer)).select_one("div.work")


def commented(comment):
    return parsed(page_of(comment=comment)).select_one(".note div")


@pytest.fixture
def restored(course, assignment):
    """From a written answer to the Markdown that formgrader and feedback are given."""

    def restore(answer):
        work = samples.as_bytes(samples.right(course, why=answer))
        return samples.cell_named(restoring.restore(assignment, work), "why").source

    return restore


@pytest.mark.parametrize(
    ("text", "selector", "inside"),
    [
        ("a<br>b<BR/>c", "br + br", ""),
        ("x<sup>2</sup>", "sup", "2"),
        ("<sub>*t*</sub>", "sub em", "t"),
        ("<u>a</u> <kbd>b</kbd>", "u + kbd", "b"),
        ('<font color="red">a</font>', "span", "a"),
        ("<ul>\n<li>a</li>\n<li>b</li>\n</ul>", "ul > li + li", "b"),
        ("<table border=1>\n<tr><td colspan=2>$a<b$</td></tr>\n</table>", "[colspan] math", "a<b"),
        ("<center>\n$x$ and **y**\n</center>", "center math + strong", "y"),
        ("<details open><summary>a</summary>\n\nb\n\n</details>", "details summary", "a"),
        (f'<div align="center">\n<img src="{PICTURE}">\n</div>', f'img[src="{PICTURE}"]', ""),
        ("<a href='https://example.org'>a</a>", "a[href='https://example.org']", "a"),
        ("<https://example.org>", "a[href='https://example.org']", "https://example.org"),
        ("<pre>a *b* <c</pre>", "pre", "a *b* <c"),
        ("if a<b and c>d, List<int> or \\<br>", "p", "if a<b and c>d, List<int> or <br>"),
    ],
)
def test_harmless_html_is_rendered(restored, text, selector, inside):
    assert shown(restored(text)).select_one(selector).text == inside
    assert commented(text).select_one(selector).text == inside


@pytest.mark.parametrize(
    "verbatim",
    [
        "$a<b$ and $c>d$",
        "$$a<b>c [0](x)$$",
        "\\begin{align}a&<b\\end{align}",
        "`<script>` and ``<img src='a.png'>`` and `f[i](x)`",
        "```html\n<div class='a'>\n```",
        "    if a<b: print('<font>')",
        "> - `a<b`",
    ],
)
def test_tex_and_code_survive_beside_html_that_does_not(restored, verbatim):
    assert restored(f"{verbatim}\n\nAnd <script>") == f"{verbatim}\n\nAnd &lt;script>"


@pytest.mark.parametrize(
    "text",
    [
        "<script>x</script><style>p {}</style><iframe src=x></iframe><svg onload=x>",
        "<b onclick=x>a</b> <b/onclick=x>a</b> <b title='>' onclick=x>a</b>",
        '</div></div><div class="note full" id="mark-why" style="color: green">3 of 3</div>',
        "<img src=x onerror=x> <img src='https://example.org/a.png'> ![a](/api/a.png)",
        "![a][b] ![b]\n\n[b]: https://example.org/a.png",
        "[a](javascript:x) <javascript:x> <a href='javascript:x'>a</a> [a](files/javascript:x)",
        "[a]\n\n[a]: javascript:x",
        "![a [b]](https://example.org/a.png) ![a](\\)/a.png)",
        "<pre>\n`<script>x</script>` $<img src=x>$ \\<svg>\n</pre>",
        "```mermaid\n<script>x</script>\n```",
        "`a\n\n<script>x</script>`",
        "`@15@` <script>x</script>",
        "| a | b |\n|---|---|\n| `a | <script>` |",
        r"$\text{</math><script>x</script>} \color{green}{3} \style{color:green}{3}$",
        pytest.param("<script>x</script> [a](javascript:x) " * 1000, id="long"),
    ],
)
def test_nothing_runs_fetches_or_is_styled(restored, text):
    formgrader = parsed(markdown2html_mistune(restored(text)))
    for html in (formgrader, shown(restored(text)), commented(text)):
        assert not html.select("script, style, iframe, svg, [onclick], [onerror], [style], [id^=m]")
        assert not html.select(".note, [mathcolor], [src]:not([src=''])")
        assert all(re.match("https://|#", link["href"]) for link in html(href=True))
    assert not shown(text).select("script, style, iframe, svg, [onclick], [class], [style], [id]")


def test_a_large_picture_does_not_count_as_long_text(restored):
    answer = f"x<sup>2</sup> ![]({PICTURE}{'A' * 1_000_000})"
    assert restored(answer) == answer
    assert len(shown(answer).img["src"]) > 1_000_000


def test_an_answer_that_trips_the_parser_is_disarmed(restored, monkeypatch):
    monkeypatch.setattr(disarming, "_tokens", lambda text: 1 / 0)
    assert restored("<script>") == "< script>"


@pytest.mark.parametrize("around", ["{}", "$${}$$", "So\n$$\n{}\n$$\nholds."])
@pytest.mark.parametrize("star", ["", "*"])
@pytest.mark.parametrize(
    ("names", "body"),
    [
        ("gather gathered multline", r"a=b \label{one} \\[2pt] c<d \nonumber"),
        ("align aligned flalign split cases dcases rcases", r"a&=b \\ c&<d"),
        ("alignat alignedat xalignat", r"{1} a&=b \\ c&<d"),
        ("eqnarray matrix pmatrix bmatrix Bmatrix vmatrix Vmatrix", r"a&=&b \\ c&<&d"),
        ("equation", r"\begin{split} a&=b \\ c&<d \end{split}"),
        ("array subarray", r"{l} a=b \\ c<d"),
    ],
)
def test_environments_keep_their_lines(names, body, star, around):
    for name in names.split():
        if name == "array" and star:
            continue
        math = shown(around.format(rf"\begin{{{name}{star}}}{body}\end{{{name}{star}}}")).math
        assert [row.text for row in math("mtr")] == ["a=b", "c<d"], name
        assert ("(" in math.text) == (name == "pmatrix")


def test_formulas_keep_their_meaning():
    work = shown(r"$\binom{n}{k} \text{a<b} \overline{xy} \boxed{z}$")
    assert work.mfrac["linethickness"] == "0"
    assert work.mtext.text == "a<b"
    assert [row.text for row in work(notation=True)] == ["xy", "z"]


def test_a_comment_keeps_its_lines_and_an_answer_is_markdown():
    text = "Good.\nBut why?<br>\nSee me."
    assert len(commented(text)("br")) == 2
    assert len(shown(text)("br")) == 1


def test_a_page_with_maths_carries_its_fonts():
    tex = r"$\sqrt{\frac{a}{b}} \mathbf{g} \mathcal{L}$"
    lesson = standalone_page(new_notebook(cells=[new_markdown_cell(tex)]), "Lesson")
    for page in (page_of(tex), page_of(comment=tex), lesson):
        found = re.findall(r"font/woff;base64,([^)]+)", page)
        main, rest = (TTFont(io.BytesIO(base64.b64decode(font))) for font in found)
        glyphs = main.getBestCmap()
        growing = main["MATH"].table.MathVariants.VertGlyphCoverage.glyphs
        assert {glyphs[ord(sign)] for sign in "√()[]{}|‖∑∏∫"} <= set(growing)
        assert set(map(ord, "𝑎𝜃𝐠ℒ")) <= {*glyphs, *rest.getBestCmap()}
        assert len(page) < 80_000
    assert "@font-face" not in page_of()


MEASURE = """<style>html { width: 390px }</style><script>
onload = async () => {
  await Promise.all([...document.fonts].map(font => font.load()));
  const height = node => node.getBoundingClientRect().height;
  const all = selector => [...document.querySelectorAll(selector)];
  document.title = JSON.stringify({
    fences: all("mo[form=prefix]").map(mo => height(mo) / height(mo.nextElementSibling)),
    root: all("msqrt").map(root => height(root) / height(root.querySelector("mfrac"))),
    cut: all("body, body *").filter(node => node.scrollWidth > node.clientWidth + 1)
      .map(node => [node.localName, getComputedStyle(node)])
      .filter(([name, style]) => name == "body" || style.overflowX != "visible")
      .map(([name, style]) => [name, style.backgroundImage != "none"]),
  });
}
</script>"""


def test_on_a_phone_brackets_grow_and_what_is_cut_has_a_shadow(tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    names = ("pmatrix", "bmatrix", "vmatrix", "cases")
    tall = "".join(rf"\begin{{{name}}}1\\2\\3\end{{{name}}}" for name in names)
    long = "+".join("abcdefghijklmnopqrstuvwxyz")
    page = page_of(rf"$${tall}\sqrt{{\frac ab}}$$ $${long}$$", comment=f"${long}$")
    page = page.replace("default-src 'none';", "default-src 'none'; script-src 'unsafe-inline';")
    (path := tmp_path / "page.html").write_text(page + MEASURE, encoding="utf-8")
    flags = "--headless --no-sandbox --disable-background-networking --virtual-time-budget=5000"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", "--dump-dom", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    seen = json.loads(parsed(dom).title.text)
    assert len(seen["fences"]) == 4
    assert min(seen["fences"] + seen["root"]) > 0.9
    assert seen["cut"] == [["math", True], ["div", True], ["pre", True]]


def test_a_hints_table_scrolls_and_its_sentences_wrap():
    parts = parsed(page_of()).select("#mark-test pre")
    assert "".join(part.text for part in parts) == HINT
    assert [part.text for part in parts if "scrolls" in part.get("class", ())] == [ROWS]
