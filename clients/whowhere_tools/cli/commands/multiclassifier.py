"""The command that fits the paper's multiclassifier."""
