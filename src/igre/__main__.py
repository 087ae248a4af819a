"""`python -m igre`."""

from igre.cli import main

main()
