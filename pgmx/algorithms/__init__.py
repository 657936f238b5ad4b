"""The mathematics, as plain functions on integers and arrays. Internal."""
