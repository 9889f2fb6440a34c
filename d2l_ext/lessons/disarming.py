"""Markdown from a stranger, made safe for any page that renders it."""

import re
from contextlib import suppress
from typing import Any

import nh3
from nbconvert.filters.markdown_mistune import MarkdownWithMath

LONGEST_RENDERED = 20_000  # characters of Markdown, pictures aside: parsing is quadratic
_PICTURE = r"attachment:|data:image/(?:png|jpeg|gif|webp);base64,"
_LINK = rf"https?://|mailto:|#|{_PICTURE}"
_MARKUP = re.compile(
    rf"""(?mi)(^[ \t>*+\d.):-]*)?<(/?)({"|".join(nh3.ALLOWED_TAGS)}|font)"""
    r"""((?:\s+[\w-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+)|\s+open)*)\s*/?>"""
    rf"|<(https?://[^\s<>]*)>|\\?<(?=[a-z/!?])|!\[[^][]*\]\((?!{_PICTURE}|\))|\]\((?!{_LINK}|\))"
)


def disarmed(markdown: str) -> str:
    """Formgrader would run a student's HTML as the instructor. Its parser says what is code or TeX,
    which stays as typed, and checks the result. Failing that, spaces break all tags and links."""
    if len(re.sub(r"base64,[A-Za-z0-9+/=]+", "", markdown)) <= LONGEST_RENDERED:
        with suppress(Exception):  # an answer that trips the parser is still graded
            probe = _tokens(_MARKUP.sub(lambda m: f"{_harmless(m)}@{m.end()}@", markdown))
            code = str([token for token in probe if re.search("code|math|latex", token["type"])])
            kept = set(re.findall(r"@(\d+)(?=@)", code))
            text = _MARKUP.sub(lambda m: m[0] if str(m.end()) in kept else _harmless(m), markdown)
            if all(map(_is_safe, _tokens(text))):
                return text
    return re.sub(rf"<(?=[A-Za-z/!?])|\](?=:|\((?!{_PICTURE}))", r"\g<0> ", markdown)


def _harmless(match: re.Match) -> str:
    if not (tag := (match[3] or "").lower()):
        return match[5] or {"<": "&lt;", "](": "]&#40;"}.get(match[0].lstrip("\\"), f"{match[0]})(")
    if tag == "img":
        source = [*re.findall(r"""\ssrc=["']?([^"'\s()]*)""", match[4]), ""][0]
        return (match[1] or "") + _MARKUP.sub(_harmless, f"![]({source})")
    kept = re.findall(r"""\s(colspan|rowspan|start|href)=["']?(\d+|https?://[^\s"']+)""", match[4])
    # A tag that starts a line would switch Markdown off. A stray </div> would end the cell's box.
    lead = "" if match[1] is None else match[1] + "<wbr>" * (tag not in ("pre", "wbr"))
    tag = {"div": "p", "font": "span"}.get(tag, tag) + "".join(f' {k}="{v}"' for k, v in kept)
    return f"{lead}<{match[2]}{tag}>"


def _is_safe(token: dict[str, Any]) -> bool:
    kind, attributes = token["type"], token.get("attrs", {})
    if "html" in kind or attributes.get("info", "").startswith("mermaid"):  # both go out unescaped
        return _MARKUP.sub(_harmless, raw := "x" + token["raw"]) == raw
    return bool(re.match(f"$|{_PICTURE if kind == 'image' else _LINK}", attributes.get("url", "")))


def _tokens(markdown: str) -> list[dict[str, Any]]:
    """All that nbconvert's parser finds, at any depth. A picture's data is cut short, for speed."""
    markdown = re.sub(r"(base64,[A-Za-z0-9+/=]{2000})[A-Za-z0-9+/=]+", r"\1", markdown)
    tokens: Any = MarkdownWithMath(None)(markdown)  # type: ignore[arg-type]
    for token in tokens:
        tokens += token.get("children", [])
    return tokens
