"""`mien inspect`."""

import json
from typing import Annotated

from typer import Option

import mien
from mien.cli.reporting import print_fields, reporting


def inspect(file: str, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show a model's card, or a photo's or video's Content Credentials."""
    from mien.media.credentials.history import phrase_credentials

    with reporting():
        facts = mien.inspect(file)
        credentials = facts.get("credentials")
        if as_json:
            print(json.dumps(facts))
        else:
            print_fields(facts | {"credentials": phrase_credentials(credentials)} if credentials else facts)
        if credentials and credentials["warnings"]:
            raise mien.FileError(file, "; ".join(credentials["warnings"]))
