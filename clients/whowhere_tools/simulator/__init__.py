"""A seeded robot among furniture and people, with ground truth."""
