"""All state, in one SQL database. SQL and bytes; no linear algebra."""
