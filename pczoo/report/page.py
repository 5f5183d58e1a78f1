"""Render a template. It escapes all text, and its data are JSON that cannot end a script."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader


@cache
def _templates() -> Environment:
    environment = Environment(loader=PackageLoader("pczoo.report", "templates"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(name: str, **values: Any) -> str:
    """A whole page. One that has a `browser` gets the chart library too."""
    if values.get("browser"):
        from plotly.offline import get_plotlyjs

        values["chart_library"] = get_plotlyjs()
    return _templates().get_template(name).render(**values)
