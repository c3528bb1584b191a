"""Reading the cards' health from their driver, and judging it. Never imports torch."""
