"""This file adds the option `--update-scores` to pytest."""


def pytest_addoption(parser):
    parser.addoption(
        "--update-scores",
        action="store_true",
        help="Write the measured values to tests/accuracy/scores.csv, instead of comparing them with it.",
    )
