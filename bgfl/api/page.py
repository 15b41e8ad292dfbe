"""The dashboard as one page that loads nothing else. With a snapshot of the API's answers in it, it needs no server."""

import base64
import hashlib
from collections.abc import Mapping
from importlib import resources
from string import Template

from pydantic_core import to_json

_STYLES = ("vendor/uPlot.min.css", "style.css")
_SCRIPTS = ("vendor/uPlot.iife.min.js", "elements.js", "source.js", "charts.js", "timeline.js", "map.js")
_PAGES = ("lists.js", "task.js", "details.js", "main.js")


def dashboard_page(snapshot: Mapping[str, object] | None = None) -> str:
    """`snapshot` holds an answer for each path under /v1."""
    style = "\n".join(map(_read, _STYLES))
    script = "\n".join(map(_read, _SCRIPTS + _PAGES)) + f"\n/* uPlot's licence:\n{_read('vendor/LICENSE')}*/"
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; img-src data:; "
        f"connect-src '{'none' if snapshot else 'self'}'; base-uri 'none'; form-action 'none'"
    )
    data = to_json(snapshot).decode().replace("<", "\\u003c")  # so that no name can close the element
    return Template(_read("page.html")).substitute(policy=policy, style=style, script=script, snapshot=data)


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(f"static/{name}").read_text("utf-8")


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
