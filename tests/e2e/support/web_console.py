"""Signing in to the console as its page does."""

from support.http import request


def link_of(url):
    return url.strip().split("#link=")[1]


def sign_in(server, link):
    return request("POST", f"{server.url}/airlock/v1/console/sessions", {"link": link})
