"""Building, preloading and reading the hooks that the suite and acl-trace share."""
