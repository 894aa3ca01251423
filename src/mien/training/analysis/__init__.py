"""The models that find, place, recognise and mask faces."""
