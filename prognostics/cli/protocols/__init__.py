"""The published protocols of public data sets, around the ordinary import, train and predict."""
