from acl_sim.cli import main

raise SystemExit(main())
