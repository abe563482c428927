import sys

from geoweed.cli.main import main

sys.exit(main())
