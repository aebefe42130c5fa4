"""Documents in several files, and services with several documents."""

import json

from harness.docs import docs_status, serving, small_document, under_own_name, wait_for_paths
from harness.system import wait_until

FILES = {
    "/api/openapi.yaml": b"""
openapi: 3.0.3
info: {title: Pets, version: '1'}
paths:
  /pets: {$ref: paths/pets.yaml}
  /owners: {$ref: './paths/all.json#/paths/~1owners'}
components:
  schemas: {$ref: schemas/index.yaml}
""",
    "/api/paths/pets.yaml": b"""
get:
  responses:
    200:
      description: Fine
      content: {application/json: {schema: {$ref: ../schemas/Pet.yaml}, example: {a: 1}}}
    default: {$ref: '../../shared.yaml#/Problem'}
""",
    "/api/paths/all.json": small_document("/owners"),
    "/api/schemas/index.yaml": b"Pet: {$ref: Pet.yaml}",
    "/api/schemas/Pet.yaml": b"""
properties:
  name: {type: string}
  nickname: {$ref: '#/properties/name'}
  mother: {$ref: '../openapi.yaml#/components/schemas/Pet'}
  father: {$ref: Pet.yaml}
""",
    "/shared.yaml": b"Problem: {description: Trouble}",
}


def start(start_service, gateway, files, url):
    service = start_service("s", {path: serving(text) for path, text in files.items()})
    gateway.register("s", service.uri, under_own_name("s"), openApiUrl=url)
    return service


def not_found(handler):
    handler.reply(status=404)


def test_a_document_in_several_files_is_whole(start_docs, start_service, assert_valid):
    gateway = start_docs(refresh="100ms")
    service = start(start_service, gateway, FILES, "/api/openapi.yaml")
    assert docs_status(gateway, "s", "fresh")["warnings"] == []
    document = wait_for_paths(gateway, "/s/pets", "/s/owners")
    assert_valid(json.dumps(document).encode())
    pet = {"$ref": "#/components/schemas/s.Pet"}
    responses = document["paths"]["/s/pets"]["get"]["responses"]
    assert responses["200"]["content"]["application/json"]["schema"] == pet
    assert document["components"]["responses"]["s.Problem"]["description"] == "Trouble"
    properties = document["components"]["schemas"]["s.Pet"]["properties"]
    assert properties["mother"] == properties["father"] == pet
    assert {path for _, path in service.requests} == set(FILES)

    service.handlers["/api/paths/pets.yaml"] = not_found
    assert "pets.yaml" in docs_status(gateway, "s", "stale")["error"]
    wait_for_paths(gateway, "/s/pets", "/s/owners")
    service.handlers["/api/paths/pets.yaml"] = serving(b"{get: {}, put: {}}")
    wait_until(lambda: docs_status(gateway, "s", "fresh")["operations"] == 3, "the changed file")


def test_a_document_that_loses_operations_is_not_fresh(start_docs, start_service):
    gateway = start_docs(refresh="100ms")
    service = start(start_service, gateway, {**FILES, "/api/paths/pets.yaml": b"a: ["},
                    "/api/openapi.yaml")
    status = docs_status(gateway, "s", "partial")
    assert status["cause"] == "incomplete" and "paths/pets.yaml" in status["error"]
    assert gateway.metrics()['gateway_docs_stale{cause="incomplete",service="s"}'] == 1
    wait_for_paths(gateway, "/s/owners")
    service.handlers["/api/paths/pets.yaml"] = serving(FILES["/api/paths/pets.yaml"])
    docs_status(gateway, "s", "fresh")


def test_a_file_on_another_host_is_not_fetched(start_docs, start_service):
    gateway, document = start_docs(), small_document("/x")
    document["paths"]["/y"] = {"$ref": "http://elsewhere.invalid/y.yaml"}
    start(start_service, gateway, {"/doc": document}, "/doc")
    assert "docs.allowHosts" in str(docs_status(gateway, "s", "partial")["warnings"])


def test_a_list_of_documents_gives_all_their_operations(start_docs, start_service, assert_valid):
    def group(path, kind):
        document = small_document("/both", path, components={"schemas": {"Id": {"type": kind}}})
        document["paths"][path] = {"get": {"operationId": "get", "responses": {"200": {
            "description": "Fine",
            "content": {"text/plain": {"schema": {"$ref": "#/components/schemas/Id"}}}}}}}
        return document

    gateway = start_docs()
    kinds = {"/a": "string", "/b": "string", "/c": "integer"}
    service = start(start_service, gateway,
                    {path: group(path, kind) for path, kind in kinds.items()}, list(kinds))
    assert docs_status(gateway, "s", "fresh")["warnings"] == []
    document = wait_for_paths(gateway, "/s/both", "/s/a", "/s/b", "/s/c")
    assert_valid(json.dumps(document).encode())
    schemas = document["components"]["schemas"]
    assert set(schemas) == {"GatewayProblem", "s.Id", "s.Id_2"}
    for path, kind in kinds.items():
        content = document["paths"]["/s" + path]["get"]["responses"]["200"]["content"]
        assert schemas[content["text/plain"]["schema"]["$ref"].split("/")[-1]]["type"] == kind
    assert gateway.services()["s"]["openApiUrl"] == [service.uri + path for path in kinds]
