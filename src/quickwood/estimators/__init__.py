"""The scikit-learn estimators: thin shells that check input, call the engine and hold a `Forest`."""
