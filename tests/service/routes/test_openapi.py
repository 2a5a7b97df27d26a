import re

import jsonschema
import pytest
import zarr

from tests.answers import F4
from tests.servers import ok


@pytest.fixture(scope="module")
def document(server):
    return ok(server.client.get("/openapi.json"))


def validate(document, value, schema):
    jsonschema.validate(value, schema | {"components": document["components"]})


def operations(document):
    """In an order in which each finds what it needs."""
    found = [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    return sorted(found, key=lambda item: (item[0] == "delete") * (100 - len(item[1])))


def test_every_example_works_and_every_reply_fits_its_schema(server, stream, document):
    source = server.sources / f"{stream.name}.zarr"
    zarr.create_array(source, data=F4)
    values = {"stream": stream.name, "model": "latest", "id": stream.imported(source)["id"]}
    for method, path, operation in operations(document):
        query = {
            parameter["name"]: parameter["schema"]["examples"][0]
            for parameter in operation["parameters"]
            if parameter["in"] == "query" and parameter["required"]
        }
        bodies = operation.get("requestBody", {}).get("content", {"": {"example": ""}})
        for media_type, body in bodies.items():
            if (example := body.get("example")) is None:
                continue
            validate(document, example, body.get("schema", {}))
            if "source" in example:
                example = example | {"source": str(source)}
            if "target" in example:
                example |= {"target": str(source.with_suffix(".parquet"))}
            content = {"content" if isinstance(example, str) else "json": example}
            headers = {"Content-Type": media_type}
            reply = server.client.request(
                method, path.format(**values), params=query, headers=headers, **content
            )
            assert reply.is_success, (path, reply.text)
            described = operation["responses"][str(reply.status_code)]
            if reply.status_code != 204:
                validate(document, reply.json(), described["content"]["application/json"]["schema"])

        refusal = server.client.request(method, path.format(**values), params={"unknown": 1})
        problem = operation["responses"]["4XX"]["content"][refusal.headers["content-type"]]
        validate(document, ok(refusal, 422), problem["schema"])


def test_reply_examples_fit_their_schemas(document):
    schemas = document["components"]["schemas"].values()
    examples = [(example, schema) for schema in schemas for example in schema.get("examples", [])]
    assert len(examples) >= 8
    for example, schema in examples:
        validate(document, example, schema)


def test_the_docs_page_needs_nothing_from_outside(server):
    page = server.client.get("/", follow_redirects=True).text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    for link in links:
        assert link.startswith("/docs-assets/")
        assert server.client.get(link).status_code == 200
