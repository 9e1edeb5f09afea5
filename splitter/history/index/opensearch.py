"""An OpenSearch server, through its official client."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote as escape

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.query import RawQuerySet
from opensearchpy import NotFoundError, OpenSearch, OpenSearchException, TransportError

from console.kit.batches import batched
from console.kit.refusal import Refusal
from splitter.engine.keys import Keys
from splitter.history.index.base import Hits, Query, Receipt, Unreachable
from splitter.history.index.words import WORDS, words_of
from splitter.history.models import Heading, LiveOrder, Order, SavedIndex

Item = dict[str, Any]

# It logs each failed request with a traceback. We report them ourselves.
logging.getLogger("opensearch").setLevel(logging.ERROR)

TIMEOUT_SECONDS = 30
MAX_ID_BYTES = 512
AT_ONCE = 1000
TOO_LARGE = 413
CLOSED = "index_closed_exception"
MAPPINGS = {
    "dynamic": False,
    "properties": {
        "id": {"type": "keyword"},
        "enterprise": {"type": "keyword"},
        "colony": {"type": "keyword"},
        "order_date": {"type": "date"},
        "version": {"type": "integer"},
        # Keywords, because an analyzer would cut the words again, in its own way.
        "terms": {"type": "keyword", "doc_values": False},
        # Kept but not mapped, so that no column's name or value can clash with another's.
        "document": {"type": "object", "enabled": False},
    },
}


class SearchServer:
    def __init__(self, url: str) -> None:
        # The engine tries again, with a back-off that does not hold a slot.
        self.client = OpenSearch(url, timeout=TIMEOUT_SECONDS, max_retries=0)
        self._mapped: set[str] = set()

    def put(self, name: str, orders: RawQuerySet[Any]) -> Receipt:
        headings, actions, refused = Heading.names(), {}, {}
        with_words = f"SELECT *, {WORDS} AS words FROM ({orders.raw_query}) AS orders"
        for order in LiveOrder.objects.raw(with_words, orders.params):
            identity = document_id(order.enterprise, order.key)
            if len(identity.encode()) > MAX_ID_BYTES:
                refused[order.pk] = f"Its document id is longer than {MAX_ID_BYTES} bytes."
            else:
                action = {"index": {"_index": name, "_id": identity}}
                actions[order] = [action, _source(order, headings)]
        if actions:
            self._create(name)
        acknowledged, postponed = [], ""
        for order, item in zip(actions, self._bulk(list(actions.values())), strict=True):
            if item["status"] in (200, 201):
                acknowledged.append(order)
            elif isinstance(error := _error(item["status"], item), Unreachable):
                postponed = str(error)
            elif item["status"] in (400, TOO_LARGE):
                refused[order.pk] = _reason(item)
            else:
                raise error
        keys = Keys.of([order.pk for order in acknowledged])
        versions = Keys.of([order.version for order in acknowledged])
        return Receipt(keys.size, keys.literal, versions.literal, refused, postponed)

    def publish(self, name: str) -> None:
        with _translated():
            self.client.indices.refresh(index=name, ignore_unavailable=True)

    def remove(self, orders: QuerySet[Any]) -> None:
        rows = orders.values_list("index_name", "enterprise", "key").iterator(AT_ONCE)
        for part in batched(rows, AT_ONCE):
            actions = [[{"delete": _address(*row)}] for row in part]
            for item in self._bulk(actions):
                if item["status"] not in (200, 404):
                    raise _error(item["status"], item)
            for name in {row[0] for row in part}:
                self.publish(name)

    def lacking(self, orders: QuerySet[Order]) -> Iterator[str]:
        rows = orders.values_list("index_name", "enterprise", "key", "version").iterator(AT_ONCE)
        for part in batched(rows, AT_ONCE):
            wanted = [{**_address(*row[:3]), "_source": ["version"]} for row in part]
            with _translated():
                found = self.client.mget(body={"docs": wanted})["docs"]
            for (*_, key, version), held in zip(part, found, strict=True):
                if "error" in held and held["error"].get("type") != "index_not_found_exception":
                    raise Unreachable(f"The search server cannot answer now. {_reason(held)}")
                if held.get("_source", {}).get("version") != version:
                    yield key

    def count_by_month(self, enterprise: str) -> dict[int, int]:
        histogram = {
            "field": "order_date",
            "calendar_interval": "month",
            "time_zone": settings.TIME_ZONE,
            "format": "yyyyMM",
            "min_doc_count": 1,
        }
        reply = self._search(
            size=0,
            query={"term": {"enterprise": enterprise}},
            aggs={"months": {"date_histogram": histogram}},
        )
        buckets = reply.get("aggregations", {}).get("months", {}).get("buckets", [])
        return {int(each["key_as_string"]): each["doc_count"] for each in buckets}

    def search(self, query: Query, start: int, size: int) -> Hits:
        direction = "asc" if query.oldest_first else "desc"
        reply = self._search(
            query=_conditions(query),
            sort=["_score", {"order_date": direction}, {"id": direction}, "enterprise"],
            _source=["enterprise", "id"],
            track_total_hits=True,
            size=size,
            **{"from": start},
        )
        if not reply:
            return Hits(0, [])
        hits = [
            (hit["_source"]["enterprise"], hit["_source"]["id"]) for hit in reply["hits"]["hits"]
        ]
        stored = Order.objects.filter(key__in={key for _, key in hits})
        orders = {(order.enterprise, order.key): order for order in stored}
        return Hits(reply["hits"]["total"]["value"], [orders[hit] for hit in hits if hit in orders])

    def _create(self, name: str) -> None:
        """Creates the index if it is missing.

        It is asked for each batch, because a bulk call would make a lost index again without our
        mappings.
        """
        with _translated():
            try:
                if not self.client.indices.exists(index=name):
                    self.client.indices.create(index=name, body={"mappings": MAPPINGS})
                elif name not in self._mapped:
                    # An index that an earlier release has made lacks some fields.
                    self.client.indices.put_mapping(index=name, body=MAPPINGS)
                self._mapped.add(name)
            except TransportError as error:
                if error.error != "resource_already_exists_exception":
                    raise

    def _bulk(self, actions: list[list[Item]]) -> list[Item]:
        """Sends the actions, and returns one answer for each, in their order."""
        if not actions:
            return []
        with _translated():
            try:
                reply = self.client.bulk(body=[line for action in actions for line in action])
                return [answer for item in reply["items"] for answer in item.values()]
            except TransportError as error:
                if error.status_code != TOO_LARGE:
                    raise
        if len(actions) == 1:
            reason = "The document is larger than the search server takes in one request."
            return [{"status": TOO_LARGE, "error": {"reason": reason}}]
        half = len(actions) // 2
        return self._bulk(actions[:half]) + self._bulk(actions[half:])

    def _search(self, **body: Any) -> Item:
        names = list(SavedIndex.objects.values_list("name", flat=True))
        with _translated():
            try:
                return self._search_in(names, body)
            except NotFoundError:
                # A missing index holds nothing. Told to ignore it, the server would also pass
                # over a closed one, and so find too little.
                present = [name for name in names if self.client.indices.exists(index=name)]
                return self._search_in(present, body)

    def _search_in(self, names: list[str], body: Item) -> Item:
        if not names:  # With no index named, the server would search other people's too.
            return {}
        return self.client.search(index=names, body=body, allow_partial_search_results=False)


def document_id(enterprise: str, key: str) -> str:
    """Gives an order's id in the index.

    An id is unique only within its enterprise, and two of those may share an index.
    """
    return f"{escape(enterprise, safe='')}:{key}"


def _address(index_name: str, enterprise: str, key: str) -> Item:
    return {"_index": index_name, "_id": document_id(enterprise, key)}


def _source(order: Any, headings: dict[str, str]) -> Item:
    return {
        "id": order.key,
        "enterprise": order.enterprise,
        "colony": order.colony,
        "order_date": order.order_date.isoformat(),
        "version": order.version,
        "terms": list(dict.fromkeys(order.words.split())),
        "document": {headings.get(key, key): value for key, value in order.document.items()},
    }


def _conditions(query: Query) -> Item:
    terms = {"id": query.id, "enterprise": query.enterprise}
    filters: list[Item] = [{"term": {name: value}} for name, value in terms.items() if value]
    for bound, moment in {"gte": query.since, "lt": query.before}.items():
        if moment:
            since_epoch = {bound: int(moment.timestamp() * 1000), "format": "epoch_millis"}
            filters.append({"range": {"order_date": since_epoch}})
    if not query.text:
        return {"bool": {"filter": filters}}
    either = [{"constant_score": {"filter": {"term": {"id": query.text}}, "boost": 2}}]
    if words := words_of(query.text):
        whole: list[Item] = [{"term": {"terms": word}} for word in dict.fromkeys(words[:-1])]
        found = {"bool": {"filter": [*whole, {"prefix": {"terms": words[-1]}}]}}
        # Until it is rewritten, a document of an earlier release has only the field `words`.
        old = {
            "match": {"words": {"query": re.sub(r"[^\w.]|_", " ", query.text), "operator": "and"}}
        }
        either += [{"constant_score": {"filter": each}} for each in (found, old)]
    return {"bool": {"filter": filters, "should": either, "minimum_should_match": 1}}


def _reason(answer: Any) -> str:
    error = answer.get("error") if isinstance(answer, dict) else None
    if not isinstance(error, dict):
        return ""
    return ": ".join(filter(None, [error.get("type"), error.get("reason")]))


def _error(status: int, answer: Any) -> Exception:
    reason = _reason(answer)
    if reason.startswith(CLOSED):  # Its status is 400, as if the request were at fault.
        name = answer["error"].get("index", "")
        return Unreachable(f"The search server has closed the index {name}. Open it there.")
    if status in (408, 429) or status >= 500:
        return Unreachable(f"The search server is busy or down ({status}). {reason}".strip())
    advice = "Check the user and password in LOADSPLITTER_SEARCH_URL." if status == 401 else ""
    return Refusal(f"The search server refused the request ({status}). {reason or advice}".strip())


@contextmanager
def _translated() -> Iterator[None]:
    """Turns the client's errors into ours.

    Its own messages may hold the URL, and with it a password.
    """
    try:
        yield
    except OpenSearchException as error:
        if isinstance(error, TransportError) and isinstance(error.status_code, int):
            raise _error(error.status_code, error.info) from None
        raise Unreachable(
            f"The search server cannot be reached ({type(error).__name__})."
        ) from None
