from daq.launch import launch


def main() -> None:
    launch("prognostics.cli")


if __name__ == "__main__":
    main()
