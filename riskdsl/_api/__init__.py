"""The public classes and functions. `riskdsl/__init__.py` lists them."""
