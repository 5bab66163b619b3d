from prevops._cli import main

raise SystemExit(main())
