"""Preferences: the owner's taste in style, from a closed catalog. No free text is ever stored."""
