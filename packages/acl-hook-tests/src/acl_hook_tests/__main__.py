from acl_hook_tests.suite import main

raise SystemExit(main())
