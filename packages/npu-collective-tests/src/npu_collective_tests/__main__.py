from npu_collective_tests.suite import main

raise SystemExit(main())
