import re

import jsonschema
import pytest
import zarr

import eigenstream as es
from eigenstream.io.zipped import to_zip
from tests.answers import F4
from tests.servers import ok


@pytest.fixture(scope="module")
def document(embedded_server):
    return ok(embedded_server.client.get("/openapi.json"))


def validate(document, value, schema):
    jsonschema.validate(value, schema | {"components": document["components"]})


def operations(document):
    """In an order in which each finds what it needs."""
    found = [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    last = ("tags/{tag}", "models/{model}", "parts/{part}", "{id}", "{stream}")
    return sorted(
        found,
        key=lambda item: (
            item[0] == "delete" and 1 + [item[1].endswith(end) for end in last].index(True)
        ),
    )


def test_every_example_works_and_every_reply_fits_its_schema(server, stream, document):
    source = server.sources / f"{stream.name}.zarr"
    zarr.create_array(source, data=F4)
    values = {"stream": stream.name, "model": "latest", "id": stream.imported(source)["id"]}
    values |= {"other": "1", "tag": "default", "part": "main"}
    for method, path, operation in operations(document):
        query = {
            parameter["name"]: parameter["schema"]["examples"][0]
            for parameter in operation["parameters"]
            if parameter["in"] == "query" and parameter["required"]
        }
        bodies = operation.get("requestBody", {}).get("content", {"": {"example": ""}})
        for media_type, body in bodies.items():
            if media_type == "application/zip":
                file = to_zip(es.fit(F4) if path.endswith("models") else es.accumulate(F4))
                assert server.client.post(path.format(**values), content=file).is_success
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
                served = described["content"][reply.headers["content-type"].partition(";")[0]]
                is_json = reply.headers["content-type"] == "application/json"
                validate(document, reply.json() if is_json else reply.text, served["schema"])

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
    page = server.client.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    for link in links:
        assert link.startswith("/docs-assets/")
        assert server.client.get(link).status_code == 200
