"""Lets a request's body come in chunks. Without a length, Django takes it for an empty one."""

from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from console.kit.files.table import MAX_FILE
from console.kit.files.text import MEGABYTE

LONGEST_BODY = MAX_FILE + 10 * MEGABYTE


def with_lengths(application: WSGIApplication) -> WSGIApplication:
    """Reads such a body to its end first, and passes it on as if it had come with its length."""

    def measuring(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if "HTTP_TRANSFER_ENCODING" not in environ or not environ.get("wsgi.input_terminated"):
            return application(environ, start_response)
        with SpooledTemporaryFile(MEGABYTE) as body:
            # A longer one is cut off here, and then refused for its length like any other.
            while body.tell() <= LONGEST_BODY and (block := environ["wsgi.input"].read(MEGABYTE)):
                body.write(block)
            del environ["HTTP_TRANSFER_ENCODING"]
            environ.update({"CONTENT_LENGTH": str(body.tell()), "wsgi.input": body})
            body.seek(0)
            return application(environ, start_response)

    return measuring
