"""One scheduling request, from its query to its claims. Nothing here imports Nova."""
