"""Finds the console's pages as a user does, by following their links."""

import re
from collections import deque
from html import unescape
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from django.urls import resolve

LINK = re.compile(r"""(?:<a [^>]*?href|hx-get)="([/?][^"#]*)""")


def view_of(address):
    return resolve(urlsplit(address).path).view_name


def kind_of(address):
    """Addresses that differ only in their ids and their parameters' values are one kind of page."""
    return view_of(address), frozenset(dict(parse_qsl(urlsplit(address).query)))


def crawl(fetch, starts, kind=kind_of):
    """Calls `fetch`, which returns HTML, on `starts` and on one address of each further kind."""
    waiting, seen = deque(starts), set(map(kind, starts))
    while waiting:
        address = waiting.popleft()
        here = urlsplit(address)
        for link in LINK.findall(fetch(address)):
            to = urlsplit(urljoin(address, unescape(link)))
            query = [pair for pair in parse_qsl(to.query) if pair[0] != "_changelist_filters"]
            # A narrowed list links to every combination of its filters and orders.
            if here.query and to.path == here.path and "format" not in dict(query):
                continue
            found = f"{to.path}?{urlencode(query)}".removesuffix("?")
            if kind(found) not in seen:
                seen.add(kind(found))
                waiting.append(found)
