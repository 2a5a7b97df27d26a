"""Tables as they were read, and preparing them as rows of numbers."""
