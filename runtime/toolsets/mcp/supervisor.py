"""A program that runs one of the user's servers, and ends what that server started once it has exited.

The SDK ends a server's process group only if the server itself will not exit. So the browser or helper of a server
that exits, or crashes, would be left behind. This runs as the leader of that group, with the standard library only.
"""

import os
import signal
import subprocess
import sys

if __name__ == "__main__" and sys.platform != "win32":
    try:
        subprocess.call(sys.argv[1:])
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    os.killpg(os.getpid(), signal.SIGTERM)
