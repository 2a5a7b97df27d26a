import pytest

import eigenstream


@pytest.fixture(autouse=True)
def _docstring_examples_import_eigenstream_as_es(doctest_namespace):
    doctest_namespace["es"] = eigenstream
