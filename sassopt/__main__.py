import sys

from sassopt.cli.main import main

sys.exit(main())
