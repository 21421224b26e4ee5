"""Sets a site's maps and areas from files, and prints its history."""
