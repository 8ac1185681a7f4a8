"""The record of which rows a model holds, and which source each came from."""
