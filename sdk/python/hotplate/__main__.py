"""What a worker runs, with a descriptor. An old Python can read this file, so that it can be refused."""

import os
import sys

if __name__ == "__main__":
    descriptor = int(sys.argv.pop())

    if sys.version_info < (3, 10):  # noqa: UP036
        problem = "it needs Python 3.10 or later, and this is " + sys.version.split()[0]
        remedy = "install a newer one, or name one as `interpreter` in the plugin's table"
        refusal = '["error",0,0,{"code":"failed","message":"' + problem + "; " + remedy + '"}]\n'
        os.write(descriptor, refusal.encode())
        sys.exit(1)

    sys.path[0] = os.path.dirname(os.path.dirname(__file__))

    from hotplate._serve import serve

    serve(descriptor)
else:
    # A process that `multiprocessing` has started, which may be sent the plugin's functions.
    from hotplate._serve import PluginFinder

    sys.meta_path.append(PluginFinder)
