"""From a card's problem to a Pyomo model."""
