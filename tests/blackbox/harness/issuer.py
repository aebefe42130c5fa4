"""An issuer of JWTs, which PyJWT signs."""

import base64
import json
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

from harness.service import Service

DISCOVERY = "/.well-known/openid-configuration"
CURVES = {"ES256": ("P-256", ec.SECP256R1), "ES384": ("P-384", ec.SECP384R1),
          "ES512": ("P-521", ec.SECP521R1)}


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def with_bad_signature(token, number=0):
    message, _, signature = token.rpartition(".")
    raw = base64.urlsafe_b64decode(signature + "==")
    changed = int.from_bytes(raw[4:8], "big") ^ (number + 1)
    return f"{message}.{encoded(raw[:4] + changed.to_bytes(4, 'big') + raw[8:])}"


class SigningKey:
    """`kind` is an algorithm, or Ed448. Keyword arguments change members of the JWK."""

    def __init__(self, kind, kid, bits=2048, **members):
        self.algorithm = "EdDSA" if kind == "Ed448" else kind
        self.kid = kid
        if kind in CURVES:
            self.private = ec.generate_private_key(CURVES[kind][1]())
            point = self.public_bytes("X962", "UncompressedPoint")[1:]
            public = {"kty": "EC", "crv": CURVES[kind][0], "x": encoded(point[:len(point) // 2]),
                      "y": encoded(point[len(point) // 2:])}
        elif self.algorithm == "EdDSA":
            self.private = (ed448.Ed448PrivateKey if kind == "Ed448"
                            else ed25519.Ed25519PrivateKey).generate()
            public = json.loads(jwt.algorithms.OKPAlgorithm.to_jwk(self.private.public_key()))
        else:
            self.private = rsa.generate_private_key(65537, bits)
            public = json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(self.private.public_key()))
        self.jwk = without_none({**public, "kid": kid, "alg": self.algorithm, **members})

    def public_bytes(self, encoding, form):
        return self.private.public_key().public_bytes(
            getattr(serialization.Encoding, encoding), getattr(serialization.PublicFormat, form))

    def sign(self, claims, algorithm=None, **header):
        return jwt.encode(claims, self.private, algorithm or self.algorithm,
                          without_none({"kid": self.kid, **header}))


def without_none(members):
    return {name: value for name, value in members.items() if value is not None}


class Issuer:
    """Publishes `keys`, which a test may change, and signs with the first."""

    def __init__(self, *keys, tls=None):
        self.keys = list(keys) or [SigningKey("ES256", "first")]
        self.server = Service("issuer", tls=tls, handlers={
            DISCOVERY: lambda request: request.reply(json.dumps(self.discovery).encode()),
            "/jwks": lambda request: request.reply(self.jwks().encode())})
        self.url = self.server.uri
        self.discovery = {"issuer": self.url, "jwks_uri": self.url + "/jwks"}

    def jwks(self):
        return json.dumps({"keys": [key.jwk for key in self.keys]})

    def fetches(self):
        return self.server.requests.count(("GET", "/jwks"))

    def setting(self, **more):
        """An entry of `jwt` in headgate.yaml."""
        return {"name": "web", "issuer": self.url, "audience": "api", **more}

    def claims(self, **changes):
        """None removes a claim."""
        return without_none({"iss": self.url, "aud": "api", "sub": "alice",
                             "exp": int(time.time()) + 3600, **changes})

    def token(self, key=None, **changes):
        return (key or self.keys[0]).sign(self.claims(**changes))

    def stop(self):
        self.server.stop()
