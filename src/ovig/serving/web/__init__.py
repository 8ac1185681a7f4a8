"""The HTTP service of `ovig serve`. It needs the `serve` extra."""
