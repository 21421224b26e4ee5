"""Commands that fetch models, and train and score recognition."""
