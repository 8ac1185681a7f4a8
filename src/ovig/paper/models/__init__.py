"""The paper's three classifiers: VIG, OVIG and RPVI."""
