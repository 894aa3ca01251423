"""`mien inspect`."""

import json
from typing import Annotated

from typer import Option

import mien
from mien.cli.reporting import print_fields, reporting


def inspect(file: str, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show a model's card, or a photo's or video's Content Credentials."""
    with reporting():
        facts = mien.inspect(file)
        print(json.dumps(facts)) if as_json else print_fields(facts)
        if (facts.get("credentials") or {}).get("changed_since_signing"):
            raise mien.FileError(file, "has changed since it was signed")
