"""The default model's head for free text: tokens, their counts, and the evidence they give."""
