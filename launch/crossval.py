"""`jaxssp crossval` as a script, for schedulers and debuggers that want a file to run."""

import sys

from jaxssp.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["crossval", *sys.argv[1:]]))
