"""The templates, and the functions that they may call."""

import time
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import jinja2
from jinja2.runtime import Context

from podwake.explain import format
from podwake.explain.answer import moment
from podwake.explain.drain.obstacle import VERDICTS
from podwake.explain.gone import CAUSES


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    templates.filters["clock"] = _clock
    templates.globals.update(format=format, now=time.time, url=_url, here=_here)
    templates.globals["choices"] = {"cause": CAUSES, "verdict": VERDICTS}
    for name in templates.list_templates():  # so that no visitor waits for the compiler
        templates.get_template(name)
    return templates


def _clock(at: datetime | float, form: str = "%b %d %H:%M:%S") -> str:
    return (at if isinstance(at, datetime) else moment(at)).astimezone().strftime(form)


@jinja2.pass_context
def _url(context: Context, page: str, /, **parameters: Any) -> str:
    """Relative to the present page, so that it holds behind a proxy at any scheme and path."""
    root = "../" * (context["path"].count("/") - 1) or "./"
    given = {name: _written(value) for name, value in parameters.items() if value}
    return root + page + (f"?{urlencode(given, safe=':/')}" if given else "")


@jinja2.pass_context
def _here(context: Context, /, **changed: Any) -> str:
    """The present page, with these parameters changed. None removes one."""
    return _url(context, context["path"][1:], **{**context["query"], **changed})


def _written(value: Any) -> str:
    if isinstance(value, datetime):
        return value.astimezone().isoformat(timespec="seconds").replace("+00:00", "Z")
    return str(value)
