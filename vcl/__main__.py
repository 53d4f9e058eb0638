"""`python -m vcl`, for where the `vcl` script is not on PATH."""

import sys

from vcl.environment import library_path

sys.path[:] = library_path()

from vcl.cli.main import main  # noqa: E402

main()
