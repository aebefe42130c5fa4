#include "helpers.hpp"

using namespace headgate::openapi;
using namespace headgate::openapi::testing;

namespace {

nlohmann::json swagger_operation(const std::string& operation, const std::string& rest = "") {
    return Document("swagger: 2.0\npaths: {/a: {post: " + operation + "}}\n" +
                    rest)["/paths/~1a/post"];
}

}  // namespace

TEST_CASE("a body parameter becomes a request body of each consumed type") {
    auto operation = swagger_operation("{parameters: [{$ref: '#/parameters/pet'}]}", R"(
consumes: [application/json, application/xml]
parameters: {pet: {in: body, name: pet, required: true, schema: {$ref: '#/definitions/Pet'}}}
definitions: {Pet: {type: object}})");
    CHECK_FALSE(operation.contains("parameters"));
    CHECK(operation["requestBody"] == yaml(R"(
required: true
content:
  application/json: {schema: {$ref: '#/components/schemas/s.Pet'}}
  application/xml: {schema: {$ref: '#/components/schemas/s.Pet', xml: {name: Pet}}})"));
}

TEST_CASE("form fields become one object") {
    CHECK(swagger_operation(R"({parameters: [
        {in: formData, name: f, type: file, required: true, description: d},
        {in: formData, name: n, type: integer, minimum: 0, exclusiveMinimum: true}]})")
              ["requestBody"] == yaml(R"(
required: true
content:
  multipart/form-data:
    schema:
      type: object
      required: [f]
      properties:
        f: {type: string, format: binary, description: d}
        n: {type: integer, exclusiveMinimum: 0})"));
    CHECK(swagger_operation("{parameters: [{in: formData, name: t, type: array}]}")
              ["requestBody"]["content"]["application/x-www-form-urlencoded"]["encoding"] ==
          yaml("{t: {style: form, explode: false}}"));
}

TEST_CASE("a collection format becomes the style that writes the same") {
    const auto [written, expected] = GENERATE(table<std::string, std::string>({
        {"in: query", "in: query, style: form, explode: false, schema: {type: array}"},
        {"in: query, collectionFormat: multi",
         "in: query, style: form, explode: true, schema: {type: array}"},
        {"in: query, collectionFormat: ssv",
         "in: query, style: spaceDelimited, explode: false, schema: {type: array}"},
        {"in: query, collectionFormat: pipes",
         "in: query, style: pipeDelimited, explode: false, schema: {type: array}"},
        {"in: header", "in: header, schema: {type: array}"},
        {"in: query, collectionFormat: tsv",
         "in: query, schema: {type: string, description: Values separated by tabs}"},
    }));
    CHECK(swagger_operation("{parameters: [{name: p, type: array, " + written +
                            "}]}")["parameters"][0] == yaml("{name: p, " + expected + "}"));
}

TEST_CASE("a response takes its operation's media types, even when it is shared") {
    const std::string shared = R"(
produces: [application/json]
responses:
  Ok: {description: d, schema: {type: string}, examples: {text/csv: 'a,b'},
       headers: {X-N: {type: integer}}})";
    CHECK(swagger_operation("{responses: {200: {$ref: '#/responses/Ok'}}}",
                            shared)["responses"]["200"] ==
          yaml("{$ref: '#/components/responses/s.Ok'}"));
    CHECK(swagger_operation("{produces: [text/csv], responses: {200: {$ref: '#/responses/Ok'}}}",
                            shared)["responses"]["200"] == yaml(R"(
description: d
headers: {X-N: {schema: {type: integer}}}
content: {text/csv: {schema: {type: string}, example: 'a,b'}})"));
}

TEST_CASE("security definitions become schemes") {
    const auto [before, after] = GENERATE(table<std::string, std::string>({
        {"{type: basic}", "{type: http, scheme: basic}"},
        {"{type: apiKey, in: query, name: k}", "{type: apiKey, in: query, name: k}"},
        {"{type: oauth2, flow: application, tokenUrl: 'https://id.example/t'}",
         "{type: oauth2, flows: {clientCredentials: {tokenUrl: 'https://id.example/t', scopes: "
         "{}}}}"},
        {"{type: oauth2, flow: accessCode, tokenUrl: /t, authorizationUrl: /a, scopes: {r: read}}",
         "{type: oauth2, flows: {authorizationCode: {tokenUrl: /t, authorizationUrl: /a, "
         "scopes: {r: read}}}}"},
        {"{type: oauth2, flow: implicit, authorizationUrl: /a, tokenUrl: /t}",
         "{type: oauth2, flows: {implicit: {authorizationUrl: /a, scopes: {}}}}"},
    }));
    CHECK(Document("swagger: '2.0'\nsecurityDefinitions: {k: " + before +
                   "}")["/components/securitySchemes/s.k"] == yaml(after));
}

TEST_CASE("resource names are spelt out, so that each is routed and none hides another") {
    const Document document({service("s", R"(
swagger: '2.0'
paths:
  /v1/{name=shelves/*}: {get: {parameters: [{name: name, in: path, type: string}]}}
  /v1/{name_1}:read:
    get: {parameters: [{name: name_1, in: path, type: string, pattern: 'shelves/[^/]+/books/[^/]+'}]}
  /v1/shelves/by-date/{day}:
    get: {parameters: [{name: day, in: path, type: string, pattern: '[0-9]+/[0-9]+'}]}
  /v1/shelves{?page}: {get: {parameters: [{name: page, in: query, type: string}]}})",
                                     {route("/v1/shelves/**")})});
    CHECK(document.keys("/paths") ==
          Names{"/v1/shelves", "/v1/shelves/by-date/{day}", "/v1/shelves/{name.shelves}",
                "/v1/shelves/{name_1.shelves}/books/{name_1.books}:read"});
    CHECK(document.warnings() == "[]");
}

TEST_CASE("a server's path may start with the prefix that the route strips") {
    const auto [server, pattern, path] = GENERATE(table<std::string, const char*, std::string>({
        {"swagger: '2.0'\nbasePath: /a", "/a/**", "/a/b"},
        {"openapi: 3.1.0\nservers: [{url: /a/}]", "/a/**", "/a/b"},
        {"openapi: 3.1.0\nservers: [{url: 'https://api.example/a/v1'}]", "/a/**", "/a/v1/b"},
        {"openapi: 3.1.0\nservers: [{url: '/{t}/v1'}]", "/:tenant/**", "/{tenant}/v1/b"},
        {"openapi: 3.1.0\nservers: [{url: /ab}]", "/a/**", "/a/ab/b"},
        // The service itself has these: it is named, or its document lies below.
        {"openapi: 3.1.0\nservers: [{url: 'http://10.0.0.5:3000/a'}]", "/a/**", "/a/a/b"},
        {"openapi: 3.1.0\nservers: [{url: /docs}]", "/docs/**", "/docs/docs/b"},
    }));
    const Document document(
        {service("s", server + "\npaths: {/b: {get: {}}}", {route(pattern, 1)})});
    CHECK(document.keys("/paths") == Names{path});
    CHECK(document.warnings() == "[]");
}
