"""The `acl-trace` command."""
