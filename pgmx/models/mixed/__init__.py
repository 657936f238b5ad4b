"""A network of numbers and states, in the user's names and dtypes.

`network` is the public class, and `fitting` fits its nodes. `storage`, `description` and
`discretizing` are its other forms.
"""
