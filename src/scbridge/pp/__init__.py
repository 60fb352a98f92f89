"""Preprocessing: gene activity and imputation."""
