"""Shrinking sentence embeddings for search, and the recall that is kept.

It needs sentence-transformers, and downloads all-MiniLM-L6-v2. The sentences are those of the
standard library's docstrings: python examples/embeddings.py
"""

import ast
import re
import sysconfig
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

import eigenstream as es

QUERIES, NEIGHBOURS, CANDIDATES = 500, 10, 50


def sentences():
    found = set()
    for path in Path(sysconfig.get_path("stdlib")).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                words = " ".join((ast.get_docstring(node) or "").split())
                found.update(re.findall(r"[A-Z][a-z]+ [\w ,'()-]{30,160}\.", words))
    return sorted(found)


def nearest(queries, documents, count):
    return np.argsort(-(queries @ documents.T), axis=1)[:, :count]


def recall(found, truth):
    return np.mean(
        [np.isin(right, given).mean() for given, right in zip(found, truth, strict=True)]
    )


def main():
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    vectors = np.random.default_rng(0).permutation(encoder.encode(sentences()))
    queries, documents = vectors[:QUERIES], vectors[QUERIES:]
    truth = nearest(queries, documents, NEIGHBOURS)

    # Search ranks by dot products, which centring would change.
    model = es.fit(documents, center=False)
    print(f"{len(documents):,} sentences of {documents.shape[1]} numbers, and {QUERIES} queries")
    print(f"Components  Variance  In the top {NEIGHBOURS}  In the top {CANDIDATES}")
    for kept in (32, 64, 128, 192):
        options = {"n_components": kept, "normalize": True, "dtype": "float32"}
        found = nearest(
            model.project(queries, **options), model.project(documents, **options), CANDIDATES
        )
        shares = (
            model.cumulative_ratio[kept - 1],
            recall(found[:, :NEIGHBOURS], truth),
            recall(found, truth),
        )
        print(f"{kept:10}  {shares[0]:8.0%}  {shares[1]:13.1%}  {shares[2]:13.1%}")


if __name__ == "__main__":
    main()
