"""Thin layers on other tools. Each imports its library only when it is used."""
