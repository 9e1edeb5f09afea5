"""Walks a running console as a browser would, over HTTP."""

import html
import re
from urllib.error import HTTPError
from urllib.parse import urldefrag, urljoin, urlsplit

from django.urls import get_resolver, resolve, reverse

from tests.console.site.test_permissions import ACCESS, patterns
from tests.support.access import NOBODY

IN_PAGE = re.compile(r'\s(?:href|src|hx-get)="([^"]+)"')
IN_STYLES = re.compile(r"""url\(["']?([^"')]+)""")
# These take a token, or answer only with parameters that a script adds.
NOT_PAGES = re.compile(r"api:(?!openapi)|metrics|admin:autocomplete")


def walk(site):
    """Opens one address of each view, and each static file they name. Returns views and files."""
    waiting, seen, broken = _without_arguments(), set(), []
    while waiting:
        address = waiting.pop()
        path = urlsplit(address).path
        name = path if path.startswith("/static/") else resolve(path).view_name
        # An export is a download, and the demo's are large.
        if name in seen or NOT_PAGES.match(name) or "export" in name:
            continue
        seen.add(name)
        try:
            waiting += _links(path, site.get(address))
        except HTTPError as error:
            if error.code != 405:
                broken.append(f"{address}: {error.code}")
    assert not broken, broken
    return seen


def _without_arguments():
    return [
        reverse(name)
        for name, pattern in patterns(get_resolver())
        if not pattern.pattern.regex.groups and ACCESS[name] != NOBODY
    ]


def _links(path, text):
    if path.startswith("/static/"):
        found = IN_STYLES.findall(text) if path.endswith(".css") else []
    else:
        found = map(html.unescape, IN_PAGE.findall(text))
    addresses = [urldefrag(urljoin(path, each)).url for each in found]
    return [each for each in addresses if re.match("/(?!/)", each)]
