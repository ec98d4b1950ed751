"""Which features match a wish, and how well."""
