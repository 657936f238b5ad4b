"""A network of numbers and states, in the user's names and dtypes.

`network` is the public class, and `fitting` makes one from a table. `fields` turns the user's
values into arrays and back. `storage`, `description` and `discretizing` are its other forms.
"""
