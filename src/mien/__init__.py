"""Edit faces in photos and video on an ordinary computer."""
