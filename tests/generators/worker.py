"""Record plans in a framework's own interpreter, which may be Python 2.7.

It reads a line of JSON for each plan, and answers null, or why the framework rejected it.
"""

import importlib
import json
import os
import sys
import traceback

CANNOT_IMPORT = "The recorder cannot be imported."


def main():
    # The frameworks print on standard output, so the answers get a copy of it.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in iter(sys.stdin.readline, ""):
        plan, folder = json.loads(line)
        try:
            recorder, rejection = importlib.import_module(plan["recorder"]), None
        except Exception:
            sys.exit(traceback.format_exc() + CANNOT_IMPORT)
        try:
            recorder.record(plan, folder if sys.version_info[0] == 2 else _path(folder))
        except Exception as error:
            traceback.print_exc()
            rejection = "".join(traceback.format_exception_only(type(error), error))
        answers.write(json.dumps(rejection) + "\n")
        answers.flush()


def _path(folder):
    return importlib.import_module("pathlib").Path(folder)


if __name__ == "__main__":
    main()
