"""TeX as MathML, with the fonts that a browser needs to draw it."""

import base64
import io
import re
from functools import lru_cache
from html import escape, unescape
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import tostring

from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTFont
from latex2mathml.converter import convert_to_element

# What a sanitiser must leave of `mathml`'s result. Colours and sizes are not among them.
MATHML_TAGS = """math mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt mstyle
msub msubsup msup mtable mtd mtext mtr munder munderover"""
MATHML_ATTRIBUTES = """accent columnalign display displaystyle form linethickness mathvariant
maxsize minsize movablelimits notation scriptlevel stretchy width"""

# Each environment in terms that latex2mathml draws well. As in JupyterLab, no line is numbered.
_ENVIRONMENTS = {
    "equation|displaymath|math|subequations": ("{", "}"),
    "gather|gathered|multline|multlined": (r"\begin{displaylines}{}", r"\end{displaylines}"),
    "(fl|x|xx)?align(ed)?(at)?|split": (r"\begin{align*}{}", r"\end{align*}"),
    "eqnarray": (r"\begin{displaylines}{rcl}", r"\end{displaylines}"),
    "subarray": (r"\begin{substack}", r"\end{substack}"),
    "d?cases": (r"\begin{cases}{}", r"\end{cases}"),
    "d?rcases": (r"\left.\begin{array}{ll}", r"\end{array}\right\}"),
    "pmatrix": (r"\left(\begin{matrix}", r"\end{matrix}\right)"),
    "bmatrix": (r"\left[\begin{matrix}", r"\end{matrix}\right]"),
    "Bmatrix": (r"\left\{\begin{matrix}", r"\end{matrix}\right\}"),
    "vmatrix": (r"\left|\begin{matrix}", r"\end{matrix}\right|"),
    "Vmatrix": (r"\left\|\begin{matrix}", r"\end{matrix}\right\|"),
}
_REWRITES = {
    r"\\\\\*?\[ *-?[\d.]+ *[a-z]{2} *\]": r"\\\\",  # a line's extra spacing
    r"(\\begin\{(?:\w+ed|alignedat)\})\[[tbc]\]": r"\1",
    r"(\\begin\{\w+at\*?\})\s*\{\d+\}": r"\1",
    r"\\label\s*\{[^{}]*\}|\\(?:nonumber|notag|shoveleft|shoveright)\b": "",
    r"\\(?:short)?intertext\s*(\{[^{}]*\})": r"\\text\1\\\\",
    "&lt;": "<",
    r"\\tag\b": r"\\qquad\\tag",
}

# ASCII, Greek, italic letters, common operators, and the brackets and roots that stretch.
_DRAWN = frozenset(
    chr(code)
    for first, last in (" ~", "\xa0\xbf", "××", "Αω", "‖…", "‾‾", "ℎℎ", "←↔", "∀⊣", "⌈⌋", "𝐴𝑧")
    for code in range(ord(first), ord(last) + 1)
)
_ITALIC_GREEK = frozenset(map(chr, range(ord("𝛢"), ord("𝜛") + 1)))  # drawn for a lone α
_SPACING = {  # in 2048ths of an em
    "SubscriptShiftDown": 400,
    "SuperscriptShiftUp": 750,
    "SuperscriptShiftUpCramped": 650,
    "SuperscriptBottomMin": 300,
    "SuperscriptBaselineDropMax": 600,
    "UpperLimitGapMin": 250,
    "LowerLimitGapMin": 250,
    "RadicalVerticalGap": 300,
    "FractionNumeratorGapMin": 200,
    "FractionDenominatorGapMin": 200,
}
_MATHS_STYLE = """
math { font-family: "Page Maths", "Page Symbols", math; padding: 0 0.05em }
math[display="block"] { margin: 0.6rem 0; padding: 0.4rem 0; overflow: auto hidden }
msqrt > :first-child, mroot > :first-child { padding-left: 0.15em }
mtd { padding: 0.2em 0.4em }
mtable[displaystyle="true"] > mtr > mtd { padding: 0.2em 0 }
mtable[displaystyle="true"] > mtr > mtd + mtd[columnalign="right"] { padding-left: 1.5em }
mtd[columnalign="left"] { text-align: left; text-align: -webkit-left }
mtd[columnalign="right"] { text-align: right; text-align: -webkit-right }
[mathvariant^="bold"] { font-weight: bold }
[mathvariant="bold"] { text-transform: none }
[notation="box"] { border: 1px solid; padding: 0.2em }
[notation~="top"] { border-top: 1px solid; padding-top: 0.1em }
[notation~="bottom"] { border-bottom: 1px solid; padding-bottom: 0.1em }
[notation~="brace"] { border-radius: 0.5em; padding: 0.25em 0.1em }
[notation*="strike"] { background: linear-gradient(to top left, #0000 48%, #000, #0000 52%) }
"""
# A shadow marks the edge beyond which there is more. Its cover moves with the content.
_SCROLLS = """
math[display="block"], .scrolls {
  overflow-x: auto;
  background:
    linear-gradient(var(--paper, #fff) 0 0) left / 14px 100% no-repeat local,
    linear-gradient(var(--paper, #fff) 0 0) right / 14px 100% no-repeat local,
    linear-gradient(to right, #0007, #0000) left 1px center / 12px calc(100% - 4px) no-repeat,
    linear-gradient(to left, #0007, #0000) right 1px center / 12px calc(100% - 4px) no-repeat
    var(--paper, #fff);
}
"""


def mathml(tex: str, display: bool) -> str:
    """Browsers draw MathML themselves, where nbconvert's pages fetch MathJax."""
    plain = tex
    for pattern, replacement in _REWRITES.items():
        plain = re.sub(pattern, replacement, plain)
    plain = re.sub(r"\\(begin|end)\s*\{(\w+)\*?\}", _environment, plain)
    try:
        math = convert_to_element(plain, display="block" if display else "inline")
    except Exception:  # the converter's errors share no base, and a typo must not cost the run
        return f"<code>{escape(tex)}</code>"
    for element in math.iter():  # the converter's own serialiser leaves \text{a<b} as a tag
        element.text = element.text and unescape(element.text)
    for element in list(math.iter()):  # Chromium has no menclose, and the font no wide bar or brace
        mark = element.tag in ("mover", "munder") and len(element) == 2 and element[1].text
        if mark in ("―", "⏞", "⏟"):
            side = "top" if element.tag == "mover" else "bottom"
            element.attrib = {"notation": side if mark == "―" else f"{side} brace"}
            del element[1]
        primed = element.tag == "msup" and (element[-1].text or "").startswith(("′", "″", "‴"))
        if primed or "notation" in element.attrib:  # the font's prime is raised already
            element.tag = "mrow"
    return tostring(math, encoding="unicode")


def _environment(match: re.Match) -> str:
    known = (ends for names, ends in _ENVIRONMENTS.items() if re.fullmatch(names, match[2]))
    return next(known, (match[0], match[0]))[match[1] == "end"]


def maths_style(html: str) -> str:
    """CSS for the formulas in `html`, and for anything of the class `scrolls`.

    Roots and brackets grow only in a font with a MATH table, which many devices lack. Matplotlib's
    DejaVu Serif has one, and its STIX has the symbols that DejaVu lacks.
    """
    if not (formulas := "".join(re.findall(r"(?s)<math\b.*?</math>", html))):
        return _SCROLLS
    main, drawn = _font_face("Page Maths", "DejaVuSerif.ttf", _DRAWN)
    rest = _ITALIC_GREEK.union(formulas) - drawn
    return main + _font_face("Page Symbols", "STIXGeneral.ttf", rest)[0] + _MATHS_STYLE + _SCROLLS


@lru_cache(maxsize=64)
def _font_face(family: str, file: str, wanted: frozenset[str]) -> tuple[str, frozenset[str]]:
    """A rule that holds the font, cut down to the wanted characters; and those that it has."""
    source = (files("matplotlib") / "mpl-data/fonts/ttf" / file).read_bytes()
    font = TTFont(io.BytesIO(source), recalcTimestamp=False)
    options = Options(hinting=False, layout_features=[], name_IDs=["*"])  # names hold the licence
    options.drop_tables += ["FFTM"]
    subsetter = Subsetter(options)
    subsetter.populate(unicodes=map(ord, wanted))
    subsetter.subset(font)
    if "MATH" in font:
        _mend(font["MATH"].table)
    font.flavor = "woff"
    font.save(woff := io.BytesIO())
    url = f"data:font/woff;base64,{base64.b64encode(woff.getvalue()).decode()}"
    size = "100%" if "MATH" in font else "115%"  # STIX's letters are smaller
    rule = f'@font-face {{ font-family: "{family}"; size-adjust: {size}; src: url({url}) }}\n'
    return rule, frozenset(map(chr, font.getBestCmap()))


def _mend(table: Any) -> None:
    """As DejaVu comes, an index sits almost on the line, a root touches, and bars do not grow."""
    table.MathConstants.ScriptPercentScaleDown = 70
    for name, value in _SPACING.items():
        getattr(table.MathConstants, name).Value = value
    for glyph in table.MathVariants.VertGlyphConstruction:
        for part in glyph.GlyphAssembly.PartRecords if glyph.GlyphAssembly else ():
            part.StartConnectorLength = part.EndConnectorLength = part.FullAdvance // 2
