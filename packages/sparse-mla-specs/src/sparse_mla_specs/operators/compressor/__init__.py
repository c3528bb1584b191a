"""The compressor, which folds every `cmp_ratio` tokens into one key."""
