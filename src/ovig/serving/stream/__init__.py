"""The pipe of `ovig stream`: lines of CSV or JSON come in, and one answer goes out for each."""
