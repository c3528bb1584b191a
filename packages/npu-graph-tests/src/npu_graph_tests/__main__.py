from npu_graph_tests.suite import main

raise SystemExit(main())
