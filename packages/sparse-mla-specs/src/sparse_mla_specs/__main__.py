from sparse_mla_specs.cli import main

raise SystemExit(main())
