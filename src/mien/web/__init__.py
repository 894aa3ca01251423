"""The web app: pages and plumbing only."""

from mien.web.server import serve

__all__ = ["serve"]
