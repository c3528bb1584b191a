from npu_inductor_tests.suite import main

raise SystemExit(main())
