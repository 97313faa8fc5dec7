"""The search that proves a card for any likelihood. It is NumPy alone, so it needs no compiling."""
