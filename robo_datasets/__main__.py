from robo_datasets.cli import main

raise SystemExit(main())
