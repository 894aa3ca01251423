"""Signing and reading Content Credentials."""
