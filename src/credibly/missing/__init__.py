"""Missing values: what dropping their rows may do, and multiple imputation in its place."""
