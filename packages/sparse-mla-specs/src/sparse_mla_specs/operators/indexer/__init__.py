"""The quantised lightning indexer, which picks the compressed keys that a query attends to."""
