"""The ways of learning a swap, and what they share."""
