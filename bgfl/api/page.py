"""The dashboard as one page that loads nothing else. With a snapshot of the API's answers in it, it needs no server."""

import base64
import html
import secrets
from collections.abc import Mapping
from functools import cache
from importlib import resources
from string import Template
from typing import get_args

from pydantic_core import to_json

from bgfl.protocol.learning_settings import LOWER_IS_BETTER, Metric

_STATIC = resources.files(__package__) / "static"
_VENDORED = ("preact", "uPlot")
_BETTER = {metric: "lower" if metric in LOWER_IS_BETTER else "higher" for metric in get_args(Metric)}


def dashboard_page(snapshot: Mapping[str, object] | None = None) -> str:
    """`snapshot` holds an answer for each path under /v1. Modules inherit the nonce of the script that imports them."""
    nonce = secrets.token_urlsafe()
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; "
        f"connect-src '{'none' if snapshot else 'self'}'; base-uri 'none'; form-action 'none'"
    )
    given = _json({"snapshot": snapshot, "better": _BETTER | {"loss": "lower"}})
    return Template(_read("page.html")).substitute(_fixed_parts(), policy=policy, nonce=nonce, given=given)


@cache
def _fixed_parts() -> dict[str, str]:
    own = sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js"))
    modules = {f"#{name.removesuffix('.js')}": name for name in own} | {"preact": "vendor/preact.mjs"}
    return {
        "style": _read("vendor/uPlot.min.css") + _read("style.css"),
        "uplot": _read("vendor/uPlot.iife.min.js"),
        "modules": _json({"imports": {specifier: _data_url(name) for specifier, name in modules.items()}}),
        "licences": html.escape("\n".join(f"{name}\n{_read(f'vendor/{name}.LICENSE')}" for name in _VENDORED)),
    }


def _data_url(name: str) -> str:
    source = f"{_read(name)}\n//# sourceURL={name}"
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"


def _json(value: object) -> str:
    return to_json(value).decode().replace("<", "\\u003c")  # so that no name can close the element


def _read(name: str) -> str:
    return _STATIC.joinpath(name).read_text("utf-8")
