"""Filling the HTML templates. Every value is escaped, so names stay text."""

import base64
from functools import cache
from typing import Any

import jinja2

from geoweed import __version__
from geoweed.prescription.plan import amount, figure


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("geoweed.report"), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters.update(
        amount=amount, figure=figure, percent=lambda share: f"{100 * share:.1f}%", count=lambda number: f"{number:,}"
    )
    return environment


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **values)
