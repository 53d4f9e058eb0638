"""`python -m vcl`, for where the `vcl` script is not on PATH."""

from vcl.cli.main import main

main()
