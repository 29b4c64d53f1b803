from streamlr.cli.app import app
from streamlr.cli.running import run


def main() -> None:
    run(app, "streamlr")


if __name__ == "__main__":
    main()
