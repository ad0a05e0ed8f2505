"""What each setting of a recipe is worth."""
