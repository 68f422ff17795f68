"""The classes of `farout.sklearn`."""
