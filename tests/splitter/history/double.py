"""A loopback stand-in for OpenSearch, written from the documentation of its REST API."""

import json
import re
import socket
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

ERRORS = {
    400: {"type": "mapper_parsing_exception", "reason": "failed to parse"},
    403: {"type": "cluster_block_exception", "reason": "index blocked"},
    404: {"type": "index_not_found_exception", "reason": "no such index"},
    429: {"type": "rejected_execution_exception", "reason": "queue full"},
}


class Double(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.indexes = {}
        self.searchable = {}
        """What each index held at its last refresh."""
        self.bulks = []
        """The document ids of each bulk request that was not too large."""
        self.answers = {}
        """By document id, a status to give in place of writing it."""
        self.status = None
        """An answer to every request. 0 hangs up."""
        self.max_bytes = 10**8
        self.closed = set()
        self.fields = {}
        """The mapped fields of each index. No others can be searched."""

    def answer(self, method, path, body):
        if len(body) > self.max_bytes:
            return 413, None
        match method, path.strip("/").split("/"):
            case "HEAD", [name]:
                return 200 if name in self.indexes else 404, None
            case "PUT", [name] if name in self.indexes:
                return 400, {"error": {"type": "resource_already_exists_exception"}}
            case "PUT", [name]:
                self.indexes[name] = {}
                self.fields[name] = set(json.loads(body)["mappings"]["properties"])
                return 200, {"acknowledged": True}
            case "PUT", [name, "_mapping"]:
                self.fields[name] |= set(json.loads(body)["properties"])
                return 200, {"acknowledged": True}
            case "POST", [name, "_close" | "_open" as action]:
                self.closed = self.closed | {name} if action == "_close" else self.closed - {name}
                return 200, {"acknowledged": True}
            case "DELETE", [name]:
                self.searchable.pop(name, None)
                return 404 if self.indexes.pop(name, None) is None else 200, {}
            case _, [name, "_refresh"]:
                self.searchable[name] = {
                    key: {field: source[field] for field in source.keys() & self.fields[name]}
                    for key, source in self.indexes.get(name, {}).items()
                }
                return 200, {}
            case _, ["_bulk"]:
                return 200, self.bulk(map(json.loads, body.splitlines()))
            case _, ["_mget"]:
                return 200, {"docs": [self.get(each) for each in json.loads(body)["docs"]]}
            case _, [names, "_search"]:
                for name in names.split(","):
                    if name not in self.indexes:
                        return 404, {"error": ERRORS[404]}
                    if name in self.closed:
                        return 400, {"error": closed(name)}
                return 200, self.search(names.split(","), json.loads(body))
        return 405, None

    def bulk(self, lines):
        items = []
        for line in lines:
            ((action, address),) = line.items()
            source, key = next(lines) if action == "index" else None, address["_id"]
            if (name := address["_index"]) in self.closed:
                items.append((action, {**address, "status": 400, "error": closed(name)}))
                continue
            if not (status := self.answers.get(key)):
                if source:
                    index = self.indexes.setdefault(address["_index"], {})
                    status, index[key] = 200 if key in index else 201, source
                else:
                    status = 200 if self.indexes.get(address["_index"], {}).pop(key, 0) else 404
            error = {"error": ERRORS[status]} if status >= 400 else {}
            items.append((action, {**address, "status": status, **error}))
        self.bulks.append([item["_id"] for _, item in items])
        errors = any("error" in item for _, item in items)
        return {"errors": errors, "items": [{action: item} for action, item in items]}

    def get(self, address):
        if address["_index"] not in self.indexes:
            return {"_id": address["_id"], "error": ERRORS[404]}
        if address["_index"] in self.closed:
            return {"_id": address["_id"], "error": closed(address["_index"])}
        source = self.indexes[address["_index"]].get(address["_id"])
        return {
            "_id": address["_id"],
            "found": bool(source),
            **({"_source": source} if source else {}),
        }

    def search(self, names, body):
        sources = [each for name in names for each in self.searchable.get(name, {}).values()]
        scored = [(score(body["query"], each), each) for each in sources]
        hits = [{**each, "_score": points} for points, each in scored if points is not None]
        for rule in reversed(body.get("sort", [])):
            usual = "desc" if rule == "_score" else "asc"
            ((field, way),) = rule.items() if isinstance(rule, dict) else [(rule, usual)]
            hits.sort(key=lambda hit, field=field: hit[field], reverse=way == "desc")
        page = [{"_source": each} for each in hits[body.get("from", 0) :][: body["size"]]]
        reply = {"hits": {"total": {"value": len(hits)}, "hits": page}, "aggregations": {}}
        for name, wanted in body.get("aggs", {}).items():
            zone = ZoneInfo(wanted["date_histogram"]["time_zone"])
            counts = Counter(f"{moment(each).astimezone(zone):%Y%m}" for each in hits)
            buckets = [{"key_as_string": key, "doc_count": n} for key, n in counts.items()]
            reply["aggregations"][name] = {"buckets": buckets}
        return reply


def closed(name):
    return {"type": "index_closed_exception", "reason": "closed", "index": name}


def moment(source):
    return datetime.fromisoformat(source["order_date"])


def words(text):
    return set(re.findall(r"\w+(?:\.\w+)*", text.lower()))


def score(query, source):
    """None when the document does not match."""
    ((kind, terms),) = query.items()
    if kind == "bool":
        should = [n for each in terms.get("should", []) if (n := score(each, source)) is not None]
        fits = all(score(each, source) is not None for each in terms["filter"])
        return sum(should) if fits and len(should) >= terms.get("minimum_should_match", 0) else None
    if kind == "constant_score":
        return None if score(terms["filter"], source) is None else terms.get("boost", 1)
    ((field, wanted),) = terms.items()
    if kind == "match":
        fits = set() < words(wanted["query"]) <= words(source.get(field, ""))
    elif kind == "prefix":
        fits = any(term.startswith(wanted) for term in source.get(field, []))
    elif field == "terms":
        fits = wanted in source.get(field, [])
    elif kind == "range":
        at = moment(source).timestamp() * 1000
        fits = wanted.get("gte", at) <= at < wanted.get("lt", at + 1)
    else:
        fits = source[field] == wanted
    return 1 if fits else None


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if (status := self.server.status) == 0:
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        reply, path = None, unquote(urlsplit(self.path).path)
        if status is None:
            with self.server.lock:
                status, reply = self.server.answer(self.command, path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if reply is not None:
            self.wfile.write(json.dumps(reply).encode())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def search_double():
    with Double() as server:
        server.handle_error = lambda *_: None  # Tests kill its clients.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
