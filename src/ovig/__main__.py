"""`python -m ovig`."""

from ovig.cli.main import program

if __name__ == "__main__":
    program()
