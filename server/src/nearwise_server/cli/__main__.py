"""`python -m nearwise_server.cli` is the `nearwise` command."""

from nearwise_server.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
