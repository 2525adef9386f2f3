"""python -I -S __main__.py SOURCE_FOLDER SETTINGS_FILE|- SUPERVISOR_ARGUMENT..."""

import sys

if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    from watchbill.sandbox.supervisor.starting import main

    main(sys.argv[2], sys.argv[3:])
