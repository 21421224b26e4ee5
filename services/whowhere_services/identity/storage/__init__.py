"""The gallery's database."""
