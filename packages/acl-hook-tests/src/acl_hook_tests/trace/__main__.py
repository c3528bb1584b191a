from acl_hook_tests.trace.cli import main

raise SystemExit(main())
