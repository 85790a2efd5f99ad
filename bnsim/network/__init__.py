"""The `Network` class, and its loading and drawing."""
