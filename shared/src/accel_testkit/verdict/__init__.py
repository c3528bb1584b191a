"""The verdict. `coverage` says what is due and what was seen, and `rules` judges that table."""
