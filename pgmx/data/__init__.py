"""From tables as users have them to arrays. Internal."""
