"""`mien inspect`."""

import json
from typing import Annotated, Any

from typer import Option

import mien
from mien.cli.reporting import print_fields, reporting


def phrase_credentials(credentials: dict[str, Any]) -> dict[str, Any]:
    """Without what is said twice, and with no word that sounds more certain than it is."""
    fields = {name: credentials[name] for name in ("state", "changed_since_signing", "signer")}
    if credentials["warnings"] and credentials["state"] != "Invalid":
        fields["state"] = "Broken history"
    if not credentials["signer_known"]:
        fields["signer"] = f'unknown, calls itself "{fields["signer"]}"' if fields["signer"] else "unknown"
    for number, step in enumerate(credentials["history"], 1):
        fields[f"step {number}"] = {name: value for name, value in step.items() if value}
    return fields


def inspect(file: str, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show a model's card, or a photo's or video's Content Credentials."""
    with reporting():
        facts = mien.inspect(file)
        credentials = facts.get("credentials")
        if as_json:
            print(json.dumps(facts))
        else:
            print_fields(facts | {"credentials": phrase_credentials(credentials)} if credentials else facts)
        if credentials and credentials["warnings"]:
            raise mien.FileError(file, "; ".join(credentials["warnings"]))
