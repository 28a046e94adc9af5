"""The fields of a request's body. A null is taken for a field that was left out."""

import json
import os

from aiohttp import web

from .contexts import HOME
from .languages import BY_NAME, LANGUAGES, Language


def refuse(reason: str) -> web.HTTPBadRequest:
    return web.HTTPBadRequest(text=reason)


def is_unicode(text: str) -> bool:
    """JSON can spell half of a surrogate pair."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


class Fields:
    def __init__(self, body: bytes) -> None:
        try:
            fields = json.loads(body or b"{}")
        except (ValueError, RecursionError) as error:
            raise refuse(f"the body is not JSON: {error}") from error
        if not isinstance(fields, dict):
            raise refuse("the body must be a JSON object")
        self._fields: dict[str, object] = fields

    def text(self, name: str) -> str | None:
        value = self._fields.get(name)
        if value is None or (isinstance(value, str) and is_unicode(value)):
            return value
        raise refuse(f"{name} must be a string of valid Unicode")

    def code(self) -> str:
        code = self.text("code")
        if code is None:
            raise refuse("code is missing")
        return code

    def language(self) -> Language:
        name = self.text("language") or "python"
        if language := BY_NAME.get(name.strip().lower()):
            return language
        names = ", ".join(each.name for each in LANGUAGES)
        raise refuse(f"there is no kernel for {name!r}; there are: {names}")

    def cwd(self) -> str:
        cwd = os.path.join(HOME, self.text("cwd") or HOME)
        if not (os.path.isdir(cwd) and os.access(cwd, os.X_OK)):
            raise refuse(f"cwd {cwd!r} is not a folder that `user` may enter")
        return cwd

    def variables(self) -> dict[str, str]:
        variables = self._fields.get("env_vars")
        if variables is None:
            return {}
        if not isinstance(variables, dict):
            raise refuse("env_vars must be an object")
        for name, value in variables.items():
            if not isinstance(value, str):
                raise refuse(f"the variable {name!r} must be a string")
            if not name or "=" in name or "\0" in name + value or not is_unicode(name + value):
                raise refuse(f"the variable {name!r} is not valid")
        return variables
