import sys

from _gridwarp.command import main

sys.exit(main())
