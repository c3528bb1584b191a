from card_health_tests.suite import main

raise SystemExit(main())
