"""What a file's credentials say was done to it, step by step, and which of their checks fail."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mien.media.credentials.store import CONTENT_CHANGED, DamagedStoreError, Store, read_store

# An assertion of mien's own: the steps of earlier credentials that could not be kept as they were.
SUMMARY_LABEL, SUMMARY_FORMAT = "org.mien.history", 1
UNREADABLE = "manifest.unreadable"
BOOKKEEPING_ACTIONS = ("c2pa.opened", "c2pa.redacted")
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass
class Step:
    """One manifest."""

    signer: str | None = None
    software: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    source_types: list[str] = field(default_factory=list)  # IPTC's terms: digitalCapture, trainedAlgorithmicMedia...
    problems: list[str] = field(default_factory=list)  # C2PA's codes
    summarised: bool = False  # told by a later signer, without its own signature


def is_forgery(code: str) -> bool:
    """Whether the manifest itself is not what was signed."""
    return code not in CONTENT_CHANGED and code.endswith((".mismatch", "assertion.missing", "claimSignature.missing"))


def explain(code: str) -> str:
    if code in CONTENT_CHANGED:
        return "has changed since it was signed"
    if is_forgery(code):
        return "has credentials that were altered after signing"
    if code.startswith(("signingCredential", "claimSignature")):
        return "was signed with a certificate that is expired, revoked or unfit"
    return "has credentials that are damaged, or break C2PA's rules"


def find_assertions(manifest: dict[str, Any], prefix: str) -> list[Any]:
    return [content for name, content in sorted(manifest["assertion_store"].items()) if name.startswith(prefix)]


def list_failures(results: dict[str, Any]) -> list[dict[str, Any]]:
    deltas = [each["validationDeltas"] for each in results.get("ingredientDeltas", [])]
    return [failure for each in (results.get("activeManifest", {}), *deltas) for failure in each.get("failure", [])]


def find_problems(report: dict[str, Any]) -> dict[str, list[str]]:
    """By manifest: the checks that fail now, and those that a later signer recorded, which the library leaves out."""
    failures = list_failures(report["validation_results"])
    for manifest in report["manifests"].values():
        for ingredient in find_assertions(manifest, "c2pa.ingredient"):
            recorded = list_failures(ingredient.get("validationResults", {})) + ingredient.get("validationStatus", [])
            failures += [{"url": find_link(ingredient), **each} for each in recorded]
    problems: dict[str, list[str]] = {label: [] for label in report["manifests"]}
    for failure in failures:
        label = next((label for label in problems if label in failure.get("url", "")), report["active_manifest"])
        # mien has no list of known signers or time-stamp servers, so that none is on it says nothing.
        if not re.search(r"\.untrusted$|^timeStamp", code := failure["code"]) and code not in problems[label]:
            problems[label].append(code)
    return problems


def find_link(ingredient: dict[str, Any]) -> str:
    """The address of an ingredient's own manifest."""
    return (ingredient.get("activeManifest") or ingredient.get("c2pa_manifest") or {}).get("url", "")


def read_step(manifest: dict[str, Any], problems: list[str]) -> Step:
    if any(map(is_forgery, problems)):
        return Step(problems=problems)  # whatever it says may be the forger's words
    claim = manifest["claim"]
    programs = claim.get("claim_generator_info") or [{"name": claim.get("claim_generator")}]
    actions = [action for each in find_assertions(manifest, "c2pa.actions") for action in each["actions"]]
    source_types = [each["digitalSourceType"].split("/")[-1] for each in actions if "digitalSourceType" in each]
    return Step(
        manifest.get("signature", {}).get("issuer"),
        [str(each["name"]) for each in (programs if isinstance(programs, list) else [programs])],
        [each.get("description", each["action"]) for each in actions if each["action"] not in BOOKKEEPING_ACTIONS],
        list(dict.fromkeys(source_types)),
        problems,
    )


def read_summary(summary: dict[str, Any]) -> list[Step]:
    if summary["format"] > SUMMARY_FORMAT:
        return [Step(problems=[UNREADABLE], summarised=True)]
    lists = ("software", "edits", "source_types", "problems")
    return [
        Step(step.get("signer"), **{name: list(map(str, step[name])) for name in lists}, summarised=True)
        for step in summary["steps"]
    ]


def write_summary(steps: list[Step]) -> dict[str, Any]:
    return {"label": SUMMARY_LABEL, "data": {"format": SUMMARY_FORMAT, "steps": list(map(asdict, steps))}}


def read_history(store: Store) -> list[Step]:
    """Oldest first."""
    manifests = dict(store.report["manifests"])
    steps: list[Step] = []

    def visit(label: str) -> None:
        if (manifest := manifests.pop(label, None)) is None:
            return
        for ingredient in find_assertions(manifest, "c2pa.ingredient"):
            visit(find_link(ingredient).partition("/c2pa/")[2].split("/")[0])
        if not any(map(is_forgery, problems[label])):
            steps.extend(step for each in find_assertions(manifest, SUMMARY_LABEL) for step in read_summary(each))
        steps.append(read_step(manifest, problems[label]))

    try:
        problems = find_problems(store.report)
        visit(store.report["active_manifest"])
    except MALFORMED:
        return [Step(problems=[UNREADABLE])]
    return steps


def describe_credentials(path: Path, kind: str) -> dict[str, Any] | None:
    try:
        if (store := read_store(path, kind)) is None:
            return None
        state, steps = store.report["validation_state"], read_history(store)
    except DamagedStoreError:
        state, steps = "Invalid", [Step(problems=[UNREADABLE])]
    *earlier, last = steps
    warnings = [f"comes from a file that {explain(code)}" for step in earlier for code in step.problems]
    problems = list(dict.fromkeys(code for step in steps for code in step.problems))
    return {
        "state": state,
        "changed_since_signing": state == "Invalid"
        and any(code in CONTENT_CHANGED or is_forgery(code) for code in problems),
        "signer": last.signer,
        "signer_known": state == "Trusted",
        "software": last.software,
        "edits": [edit for step in steps for edit in step.edits],
        "earlier_manifests": len(earlier),
        "problems": problems,
        "warnings": list(dict.fromkeys([*map(explain, last.problems), *warnings])),
        "history": list(map(asdict, steps)),
    }


def phrase_credentials(credentials: dict[str, Any]) -> dict[str, Any]:
    """A description for people: no codes, and no word that sounds more certain than it is."""
    fields = {name: credentials[name] for name in ("state", "changed_since_signing", "signer")}
    if credentials["warnings"] and credentials["state"] != "Invalid":
        fields["state"] = "Broken history"
    if not credentials["signer_known"]:
        fields["signer"] = f'unknown, calls itself "{fields["signer"]}"' if fields["signer"] else "unknown"
    for number, step in enumerate(credentials["history"], 1):
        problems = [f"the file {text}" for text in dict.fromkeys(map(explain, step["problems"]))]
        fields[f"step {number}"] = {name: value for name, value in (step | {"problems": problems}).items() if value}
    return fields
