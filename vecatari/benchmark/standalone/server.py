"""The main loop of a worker process. `vecatari.benchmark.workers.Worker` is its client.

Each request on stdin is a pickled pair ("module:function", arguments), and each response on stdout is the pickled
return value of that call. An exception terminates the process, and the client reads the cause from its stderr.
"""

import os
import pickle
import pkgutil
import sys


def serve_requests() -> None:
    """Executes requests until stdin is closed."""
    with open(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # Redirects what libraries print to stderr, where it cannot corrupt a response.
        while True:
            try:
                function_name, arguments = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            responses.write(pickle.dumps(pkgutil.resolve_name(function_name)(*arguments)))
            responses.flush()


if __name__ == "__main__":
    serve_requests()
