"""From an option, as its table declares it, to a parameter that Typer reads."""

import inspect
from typing import Annotated, Any

from typer import Option

from mien.core import options as tables


def declare_flag(name: str, kind: Any, option: tables.Option) -> inspect.Parameter:
    words = option.help
    if option.choices:
        words += f": {', '.join(map(str, option.choices))}"
    if option.within:
        words += ", from {} to {}".format(*option.within)
    flag = option.flag or f"--{name.replace('_', '-')}"
    if option.default is True:
        flag += f"/--no-{name}"
    details = Option(flag, help=f"{words}.", metavar=option.metavar, envvar=option.envvar)
    default = None if isinstance(option.default, tuple) else option.default
    annotation: Any = Annotated[option.kind or kind, details]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
