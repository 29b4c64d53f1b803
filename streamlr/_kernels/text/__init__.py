"""From a text to its tokens and features."""
