from sparse_mla_specs.suite import main

raise SystemExit(main())
