"""The health index: from corrected signals to one bounded number, its trend and its causes."""
