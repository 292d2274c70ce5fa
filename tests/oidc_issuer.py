"""An OpenID Connect issuer on loopback: a discovery document, a key set, and signed ID tokens."""

import json
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "test-client"


_private_keys = {}


def get_private_key(key_id):
    if key_id not in _private_keys:
        # With `setdefault`, the issuer's thread and the test's get the same key if both generate one.
        _private_keys.setdefault(key_id, jwt.Key.load(rsa.generate_private_key(65537, 2048), "RS256"))
    return _private_keys[key_id]


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _IssuerHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key_ids = ["first"]
        self.is_down = False
        self.key_fetch_count = 0
        self.may_respond = threading.Event()
        self.may_respond.set()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A server that stops cancels its fetch.
            super().handle_error(request, client_address)

    def build_claims(self, **overrides):
        """Return valid claims for Ana. An override of None removes that claim."""
        claims = {
            "iss": self.url,
            "aud": AUDIENCE,
            "sub": "7",
            "exp": int(time.time()) + 3600,
            "name": "Ana Lima",
            "email": "ana@example.com",
            "email_verified": True,
        }
        return {name: value for name, value in (claims | overrides).items() if value is not None}

    def sign_token(self, key_id="first", **overrides):
        return jwt.encode(self.build_claims(**overrides), get_private_key(key_id), "RS256", {"kid": key_id})


class _IssuerHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.may_respond.wait()
        if issuer.is_down:
            self.send_error(503)
            return
        document = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        if self.path == "/keys":
            issuer.key_fetch_count += 1
            document = {"keys": [_build_public_jwk(key_id) for key_id in issuer.key_ids]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


def _build_public_jwk(key_id):
    public_key = get_private_key(key_id).prepared.public_key()
    return jwt.algorithms.RSAAlgorithm.to_jwk(public_key, as_dict=True) | {"kid": key_id}


@contextmanager
def start_issuer():
    with Issuer() as issuer:
        thread = threading.Thread(target=issuer.serve_forever, args=[0.01])
        thread.start()
        try:
            yield issuer
        finally:
            issuer.may_respond.set()
            issuer.shutdown()
            thread.join()
