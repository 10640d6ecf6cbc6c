from daq.launch import launch


def main() -> None:
    launch("daq.cli")


if __name__ == "__main__":
    main()
