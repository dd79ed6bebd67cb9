"""From a user's table and target to arrays, by the one encoding."""
