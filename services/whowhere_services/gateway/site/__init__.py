"""What the gateway knows of the site: its maps, its areas, and who is in which."""
