"""The interface that every model has, the list of models, and the model file."""
