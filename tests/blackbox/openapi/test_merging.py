"""The merged document, judged by a validator and by a reading of the inputs of its own."""

import gzip
import json
import re
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from harness.docs import (DOCUMENTS, docs_status, fixture_document, serving, small_document,
                          under_own_name, wait_for_paths)
from harness.system import ROOT

SAMPLES = ROOT.parent / "shared" / "openapi"
METHODS = {"get", "put", "post", "delete", "options", "head", "patch", "trace"}


class CoreLoader(yaml.SafeLoader):
    """Dates stay text, as in YAML 1.2."""


CoreLoader.add_constructor("tag:yaml.org,2002:timestamp", CoreLoader.construct_scalar)


def load(file):
    text = file.read_text(encoding="utf-8-sig")
    return json.loads(text if file.suffix == ".json" else json.dumps(yaml.load(text, CoreLoader)))


def resolve(document, value):
    while isinstance(value, dict) and "$ref" in value:
        steps, value = unquote(value["$ref"]).split("/")[1:], document
        for step in steps:
            value = value[step.replace("~1", "/").replace("~0", "~")]
    return value


def base_path(document, item, operation):
    servers = operation.get("servers") or item.get("servers") or document.get("servers")
    if not servers:
        return document.get("basePath", "").rstrip("/")
    defaults = {name: each["default"] for name, each in servers[0].get("variables", {}).items()}
    return urlsplit(servers[0]["url"].format(**defaults)).path.rstrip("/")


def shape(path):
    return re.sub(r"\{.*?\}", "{}", path)


class Comparison:
    """Walks a service's document and the merged one side by side."""

    def __init__(self, source, merged):
        self.source, self.merged = source, merged
        self.seen = set()

    def schemas(self, old, new):
        nullable = isinstance(old, dict) and (old.get("nullable") or old.get("x-nullable"))
        if nullable and new.get("anyOf", [None])[-1] == {"type": "null"}:
            new, nullable = new["anyOf"][0], False
        old, new = resolve(self.source, old), resolve(self.merged, new)
        if (id(old), id(new)) in self.seen or isinstance(old, bool):
            assert not isinstance(old, bool) or old == new
            return
        self.seen.add((id(old), id(new)))
        if old.get("nullable") and new.get("anyOf", [None])[-1] == {"type": "null"}:
            new, nullable = new["anyOf"][0], False
        widened = old.get("nullable") and isinstance(new.get("type"), list)
        self.keywords(old, new, nullable or widened)
        assert list(old.get("properties", [])) == list(new.get("properties", []))
        for name, each in old.get("properties", {}).items():
            self.schemas(each, new["properties"][name])
        for keyword in {"items", "not", "additionalProperties"} & set(old):
            self.schemas(old[keyword], new[keyword])
        for keyword in {"allOf", "anyOf", "oneOf", "prefixItems"} & set(old):
            for pair in zip(old[keyword], new[keyword], strict=True):
                self.schemas(*pair)
        if isinstance(old.get("discriminator"), dict):
            for value, target in old["discriminator"].get("mapping", {}).items():
                target = target if "#" in target else f"#/components/schemas/{target}"
                self.schemas({"$ref": target}, {"$ref": new["discriminator"]["mapping"][value]})

    @staticmethod
    def keywords(old, new, nullable):
        expected = dict(old)
        if nullable and "type" in old:
            expected["type"] = [old["type"], "null"]
        if nullable and None not in old.get("enum", [None]):
            expected["enum"] = [*old["enum"], None]
        for bound in ("Minimum", "Maximum"):
            if isinstance(old.get("exclusive" + bound), bool) and expected.pop("exclusive" + bound):
                expected["exclusive" + bound] = expected.pop(bound.lower(), None)
        if old.get("type") == "file":
            expected.update(type="string", format="binary")
        for keyword in ("type", "format", "enum", "const", "required", "pattern", "minimum",
                        "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxLength", "minItems"):
            assert new.get(keyword) == expected.get(keyword), (keyword, old)

    def bodies(self, old, new):
        old, new = resolve(self.source, old), resolve(self.merged, new)
        for media_type, media in old.get("content", {}).items():
            self.schemas(media.get("schema", True), new["content"][media_type].get("schema", True))
        if "schema" in old:
            assert new["content"]
            for media in new["content"].values():
                self.schemas(old["schema"], media["schema"])

    def parameters(self, written, new):
        found = [resolve(self.merged, each) for each in new.get("parameters", [])]
        found = {(each["in"], each["name"]): each for each in found}
        written = [resolve(self.source, each) for each in written]
        for old in {(each["in"], each["name"]): each for each in written}.values():
            if old["in"] == "body":
                self.bodies(old, new["requestBody"])
            elif old["in"] == "formData":
                for media in new["requestBody"]["content"].values():
                    assert old["name"] in media["schema"]["properties"]
            elif old["in"] != "path" or ("path", old["name"]) in found:
                parameter = found[old["in"], old["name"]]
                assert parameter.get("required") == old.get("required")
                if "schema" in old:
                    self.schemas(old["schema"], parameter["schema"])
                else:
                    assert parameter.get("schema", {}).get("type") == old.get("type")

    def operation(self, name, item, old, new):
        self.parameters(item.get("parameters", []) + old.get("parameters", []), new)
        if "requestBody" in old:
            self.bodies(old["requestBody"], new["requestBody"])
        assert {"401", "429"} <= set(new["responses"])
        for status, response in old.get("responses", {}).items():
            self.bodies(response, new["responses"][status])
        defined = self.source.get("securityDefinitions") or self.source.get(
            "components", {}).get("securitySchemes", {})
        assert [each for each in new.get("security", []) if "GatewayKey" not in each] == [
            {f"{name}.{scheme}": scopes for scheme, scopes in each.items()}
            for each in old.get("security", self.source.get("security", []))
            if set(each) <= set(defined)]


def register_all(gateway, service, files):
    for file in files:
        service.handlers[f"/{file.name}"] = serving(file.read_bytes())
        gateway.post(file.stem, service.uri, under_own_name(file.stem),
                     openApiUrl=f"{service.uri}/{file.name}", ttlSeconds=3600)
    for file in files:
        docs_status(gateway, file.stem, "fresh")
    return gateway.get("/api/v1/docs")


@pytest.mark.parametrize("folder", [DOCUMENTS, SAMPLES], ids=["own", "real"])
def test_documents_merge_validly_and_keep_their_meaning(start_docs, service, assert_valid, folder):
    if not folder.is_dir():
        pytest.skip(f"there are no real documents in {folder}")
    files = sorted([*folder.glob("*.json"), *folder.glob("*.yaml")])
    reply = register_all(start_docs(), service, files)
    assert_valid(reply.body)

    merged = reply.json()
    unmatched = {(shape(path), method): operation for path, item in merged["paths"].items()
                 for method, operation in item.items()}
    assert unmatched
    for file in files:
        source = load(file)
        comparison = Comparison(source, merged)
        for path, item in source.get("paths", {}).items():
            item = resolve(source, item)
            for method in METHODS & set(item):
                published = f"/{file.stem}{base_path(source, item, item[method])}{path}"
                comparison.operation(file.stem, item, item[method],
                                     unmatched.pop((shape(published), method)))
        assert {f"{file.stem}.{name}" for name in source.get("webhooks", [])} <= set(
            merged.get("webhooks", []))
    assert not unmatched


def test_the_order_of_registration_changes_nothing(start_docs, service):
    files = sorted(DOCUMENTS.iterdir())
    one, other = (register_all(start_docs(), service, order) for order in (files, files[::-1]))
    assert one.body == other.body
    assert one.headers["ETag"] == other.headers["ETag"]


def test_a_sloppy_document_spoils_nothing(start_docs, add_documented, assert_valid):
    gateway = start_docs()
    add_documented(gateway, "shop", fixture_document("shop-30.yaml"))
    add_documented(gateway, "sloppy", b"""
openapi: 3.0
tags: [plain, {name: 7, externalDocs: {url: "see the wiki"}}]
paths:
  things/{id}:
    GET:
      tags: things
      operationId: 5
      deprecated: "yes"
      surprise: 1
      security: {nowhere: []}
      parameters:
        - {name: q, in: Query, style: simple, example: 1, examples: {a: 2}}
        - {name: h, in: header, allowEmptyValue: true, content: {a/b: {}, c/d: {}}}
        - {name: extra, in: path}
        - {$ref: "common.yaml#/Page"}
      requestBody: {}
      responses: {2xx: fine, "0": {}, 404: {$ref: "#/components/responses/Gone"}}
components:
  schemas: {"List<Thing>": {type: list, required: true, items: {$ref: "#/definitions/Thing"}}}
  securitySchemes: {half: {type: apiKey}}
""")
    assert_valid(gateway.get("/api/v1/docs").body)
    assert_valid(gateway.get("/api/v1/docs-ui/services/sloppy.json").body)
    assert "/sloppy/things/{id}" in gateway.get("/api/v1/docs").json()["paths"]
    assert "common.yaml" in str(docs_status(gateway, "sloppy", "fresh")["warnings"])


def test_a_published_path_reaches_the_documented_one(start_docs, add_documented):
    gateway = start_docs()
    add_documented(gateway, "depot", fixture_document("depot-20.yaml"),
                   [{"path": "/d/v1/parcels", "stripPrefix": 1, "cost": 3, "methods": ["GET"]}])
    document = wait_for_paths(gateway, "/d/v1/parcels")
    assert gateway.get("/d/v1/parcels").json()["target"] == "/v1/parcels"
    assert document["paths"]["/d/v1/parcels"]["get"]["x-headgate-cost"] == 3
    assert "depot.internal" not in json.dumps(document)
    assert docs_status(gateway, "depot", "fresh")["unroutedOperations"] == 2


def test_the_document_is_built_once_and_served_with_etag_and_gzip(start_docs, add_documented):
    gateway = start_docs(refresh="50ms")
    service = add_documented(gateway, "a", small_document("/x"), ["/**"])
    first = gateway.get("/api/v1/docs")
    assert first.headers["Content-Type"] == "application/json"
    assert "Last-Modified" not in first.headers
    packed = gateway.get("/api/v1/docs", {"Accept-Encoding": "gzip"})
    assert gzip.decompress(packed.body) == first.body
    assert packed.headers["Vary"] == "Accept-Encoding"

    builds = 'gateway_docs_builds_total{result="ok"}'
    before, fetches = gateway.metrics()[builds], len(service.requests)
    while len(service.requests) < fetches + 5:
        gateway.register("a", service.uri, ["/**"], openApiUrl=service.uri + "/doc")
        assert gateway.get("/api/v1/docs", {"If-None-Match": first.headers["ETag"]}).status == 304
    assert gateway.metrics()[builds] == before

    service.handlers["/doc"] = serving(small_document("/y"))  # of the very same size
    wait_for_paths(gateway, "/y")
    assert gateway.get("/api/v1/docs", {"If-None-Match": first.headers["ETag"]}).status == 200


def test_an_operation_says_what_it_needs_and_names_no_private_plan(start_docs, add_documented,
                                                                   assert_valid):
    gateway = start_docs({"plans": {name: {"rate": "1000/s"} for name in ("free", "pro", "deal")}},
                         plans=["free", "pro"])
    add_documented(gateway, "shop", small_document("/open", "/reports"), routes=[
        "/open", {"path": "/reports", "plans": ["pro", "deal"], "scopes": ["reports"]}])
    paths = wait_for_paths(gateway, "/open", "/reports")["paths"]
    guarded = paths["/reports"]["get"]
    assert "**Plan:** `pro` or by agreement · **Scopes:** `reports`" in guarded["description"]
    assert (guarded["x-headgate-plans"], guarded["x-headgate-scopes"]) == (["pro"], ["reports"])
    assert guarded["security"] == [{"GatewayKey": []}] and "403" in guarded["responses"]
    assert "403" not in paths["/open"]["get"]["responses"]
    document = gateway.get("/api/v1/docs").body
    assert b"deal" not in document
    assert_valid(document)
