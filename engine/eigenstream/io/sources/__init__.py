"""Arrays and files, as blocks of rows."""
