"""A small OpenID Connect provider on loopback, written from the specification.

It checks the client's secret and PKCE, and can be made to misbehave. Whoever `person` describes is
logged in at once. `./run check-integration` uses someone else's provider.
"""

import json
import secrets
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT, SECRET = "console", "a-secret-for-tests"


def variables(issuer):
    return {
        "LOADSPLITTER_OIDC_ISSUER": issuer,
        "LOADSPLITTER_OIDC_CLIENT_ID": CLIENT,
        "LOADSPLITTER_OIDC_CLIENT_SECRET": SECRET,
        "LOADSPLITTER_OIDC_GROUPS": "it-ops=Operator, it-admins=Administrator, it-ops=Viewer",
    }


def new_key():
    return RSAKey.generate_key(2048, {"kid": "1"})


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, self.server.documents()[self.path])

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        tokens = self.server.exchange(form, self.headers["Authorization"])
        self.answer(200 if tokens else 400, tokens or {"error": "invalid_grant"})

    def answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class MockProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoints)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.codes, self.person, self.userinfo = {}, {}, {}

    def documents(self):
        return {
            "/.well-known/openid-configuration": {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "userinfo_endpoint": f"{self.url}/userinfo",
                "jwks_uri": f"{self.url}/keys",
            },
            "/keys": KeySet([self.key]).as_dict(private=False),
            "/userinfo": {"sub": self.person.get("sub"), **self.userinfo},
        }

    def authorize(self, address):
        """Gives the address to which the browser is sent back."""
        asked, code = dict(parse_qsl(urlsplit(address).query)), secrets.token_hex()
        self.codes[code] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def exchange(self, form, authorization):
        asked = self.codes.pop(form["code"])
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode()
        is_the_client = (
            authorization == f"Basic {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        )
        if not is_the_client or challenge.rstrip("=") != asked["code_challenge"]:
            return None
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT, "iat": now, "exp": now + 60}
        claims |= {"nonce": asked["nonce"], **self.person}
        signed = jwt.encode({"alg": "RS256", "kid": "1"}, claims, self.signing_key)
        return {"access_token": "unused", "token_type": "Bearer", "id_token": signed}


@contextmanager
def provider():
    with MockProvider() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
